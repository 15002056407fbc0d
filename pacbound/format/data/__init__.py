"""From datasets and users' files to the certified examples."""
