"""All that a stored certificate depends on. Add to it, but never change what it computes. It imports nothing else."""
