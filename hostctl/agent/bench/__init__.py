"""The host's part of `hostctl bench`."""
