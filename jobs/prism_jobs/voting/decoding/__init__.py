"""The arithmetic of the builtin engine: from a batch of prompts to the scores of each next token."""
