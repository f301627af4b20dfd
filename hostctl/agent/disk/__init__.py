"""What fills the host's disks, and deleting what nothing needs.

`claims` says who needs what. `models`, `builds` and `images` each find their items, and know how to delete them.
`survey` puts those together, and `prune` deletes under the host's locks.
"""
