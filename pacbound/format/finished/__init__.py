"""Models that are already trained, of any library, which are asked for their answers as the data is read."""
