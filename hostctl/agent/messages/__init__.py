"""The requests, replies and stored records that cross between the controller and a host.

Both sides import these classes, and `codec` turns them into JSON and back. There is one module for each topic, so that
a call on a host imports only what it needs. Nothing here does any I/O.

They are standard-library dataclasses, so mypy checks the boundary and a host needs no package.
"""
