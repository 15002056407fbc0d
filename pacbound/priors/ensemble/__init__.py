"""Fitting classical learners on a prior split, and mixing them."""
