"""The two training rounds, and the gate."""
