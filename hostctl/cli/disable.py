from hostctl.cli.state_command import state_command

_HELP = """Stop services, now and at boot.

It sets `state: disabled` in the inventory and deploys that. Requests get the service's drain_timeout to finish. Its
unit and its model stay on the host. Naming one member of a pipeline names them all.
"""

command = state_command("disable", _HELP)
