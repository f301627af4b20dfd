"""Calls that only read the host."""
