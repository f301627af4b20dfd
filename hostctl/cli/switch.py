from hostctl.cli.state_command import state_command

_HELP = """Enable services, in place of what they conflict with.

Two services conflict if they have the same port, or share a GPU and are not known to fit on it together. The command
edits `state:` in the inventory. If a new service fails, the old ones come back and the edit is undone. Naming one
member of a pipeline names them all.
"""

command = state_command("switch", _HELP)
