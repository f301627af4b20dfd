"""The host's cards: what the drivers say, who holds them, whether a service has room, and freeing one."""
