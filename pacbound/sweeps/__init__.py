"""Sweeps, and the folders that make long work resumable."""
