"""Measures the published figures, through the `prism` command as a user runs it."""
