"""`certify`: bounds from examples that a model has not seen."""
