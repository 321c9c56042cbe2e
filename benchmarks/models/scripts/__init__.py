"""Each of these runs in a peer's own environment, and imports nothing of PRISM."""
