"""`disk` and `prune`: what fills the hosts' disks, and deleting what nothing needs. Each host judges for itself."""
