"""Tables in files and data frames."""
