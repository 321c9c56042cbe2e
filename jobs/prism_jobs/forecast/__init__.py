"""`prism forecast`: the chance of named outcomes, from futures that a primary writes. Screening never uses it."""
