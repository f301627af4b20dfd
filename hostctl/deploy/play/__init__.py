"""What the roles do: the steps of a deploy as Ansible tasks. The collection's action plugins only name them."""
