"""Checks on making a certificate. Each can only withhold one, which is always sound, and `verify` runs none."""
