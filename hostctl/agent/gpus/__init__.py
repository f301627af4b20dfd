"""The host's cards: what the drivers say, who holds them, and whether a service has room."""
