"""The largest things that a certificate may describe. Past these, a verifier refuses at once."""

MAX_DIM = 1_000_000
MAX_LEVELS = 255
MAX_MESSAGE_BITS = 1 << 24
MAX_EXAMPLE_VALUES = 1 << 24
MAX_ROWS = 50_000_000
MAX_CLASSES = 100_000
MAX_CONTEXT = 4096
