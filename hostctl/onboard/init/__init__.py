"""`hostctl init`: an inventory from what is on the hosts."""
