"""The small, trusted part: bounds, messages, seeds, projectors and the certificate."""
