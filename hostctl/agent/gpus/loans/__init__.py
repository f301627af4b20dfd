"""Loans: holds that the host ends by itself, at a time or when a command has ended."""
