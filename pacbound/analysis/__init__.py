"""Measures that explain a network. None of them is a certificate."""
