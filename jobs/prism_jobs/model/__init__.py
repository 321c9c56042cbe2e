"""What training and voting share: the base, the vocabulary, and rows as tokens."""
