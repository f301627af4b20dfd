from hostctl.cli.state_command import state_command

_HELP = """Start services, now and at boot.

It sets `state: enabled` in the inventory and deploys that. It refuses a held GPU, and a service that conflicts with an
enabled one: `hostctl switch` replaces that one. Naming one member of a pipeline names them all.
"""

command = state_command("enable", _HELP)
