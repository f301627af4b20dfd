"""What is wanted and what was observed become steps. Pure."""
