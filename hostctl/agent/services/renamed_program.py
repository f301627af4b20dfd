"""A program that newer releases have renamed is run by whichever name the host has."""

import os

from hostctl.agent.messages.service import Launch


def installed_program(program: str, launch: Launch | None) -> str:
    """Return the path of the service's program on this host: its newer name if only that exists, or else as given."""
    renamed = launch.renamed_program if launch else None
    # Unlike pathlib, os.path does not raise for a folder that this user may not enter.
    if renamed and not os.path.exists(program) and os.path.exists(renamed):  # noqa: PTH110
        return renamed
    return program
