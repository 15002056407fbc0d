"""Plumbing that the rest of the frozen package needs. It decides no result."""
