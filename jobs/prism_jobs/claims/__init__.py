"""From the files that a payer has to the six-column table."""
