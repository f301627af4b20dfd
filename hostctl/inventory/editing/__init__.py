"""Edits to the user's own files, which leave every other byte as it is."""
