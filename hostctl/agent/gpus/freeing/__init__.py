"""`free-gpu` and `restore-gpu` on the host: placing a hold on a GPU, and ending it. Start with `free` and `restore`."""
