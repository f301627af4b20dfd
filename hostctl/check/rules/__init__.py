"""A fleet, and what was observed of it, become findings. Pure."""
