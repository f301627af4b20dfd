"""Root's side of the gateway: installing it, telling it its routes, and learning what it is using."""
