"""Prove how well a neural network generalizes, with no test set."""
