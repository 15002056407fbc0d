"""What every training loop needs: batches, optimizers, checkpoints, devices and ranks."""
