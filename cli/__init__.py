"""The command line: a thin layer over the Python API, which it imports only once the arguments are parsed."""
