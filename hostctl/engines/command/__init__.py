"""All that hostctl knows about a plain command."""
