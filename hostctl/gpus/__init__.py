"""`status`, `free-gpu` and `restore-gpu` on the controller."""
