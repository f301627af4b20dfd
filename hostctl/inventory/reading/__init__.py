"""Reading the inventory through Ansible, and the cache of what was read."""
