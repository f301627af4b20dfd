"""Applying a plan to hosts. The commands, `adopt` and the roles all come through `apply`."""
