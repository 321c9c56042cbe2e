"""The `prism` command and the local runner."""
