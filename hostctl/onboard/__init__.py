"""Bringing an existing set-up in: `init`, `import` and `adopt`."""
