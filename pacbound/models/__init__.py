"""Architectures, stems and layers, and the classifier that a message names."""
