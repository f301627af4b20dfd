"""What a rollback shows and asks, beyond what any change does."""

from hostctl import output
from hostctl.cli.terminal import Terminal


class RollbackTerminal(Terminal):
    def show_edit(self, line: str) -> None:
        output.echo(output.plain(f"edit {line}"), hang=5)

    def agrees_to(self, consequence: str) -> bool:
        return output.confirm("Go ahead?", yes=self.yes, consequence=consequence)
