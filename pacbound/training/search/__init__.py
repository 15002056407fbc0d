"""Choosing whatever the user left out. This is free: the bound holds for all messages at once."""
