"""Whatever finds a good message. Nothing here is trusted."""
