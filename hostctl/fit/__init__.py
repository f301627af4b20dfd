"""`hostctl fit`: where in the fleet a service would fit."""
