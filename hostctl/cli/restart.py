from hostctl.cli.state_command import state_command

_HELP = """Restart services, and prove them again.

Each starts as the inventory now describes it, and must pass its health check and answer a request. An on-demand service
is loaded even if it is idle. Naming one member of a pipeline names them all.
"""

command = state_command("restart", _HELP)
