"""Datasets and users' files, as arrays."""
