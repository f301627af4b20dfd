"""Asking a service's own program, or image, whether it takes the service's flags."""

from hostctl.agent.frozen import frozen


@frozen(kw_only=True)
class FlagQuery:
    command: list[str]
    cleanup: list[str] | None
    """For an image: the command that removes a container which did not end."""
    help_flag: str
    flags: dict[str, str | None]
    """Each flag as it is spelt, with what to use instead if it is known to have been dropped."""
    other_models: list[str]
    """The paths of drafts, projectors and the like, which are checked for damage with the model."""
    abbreviates: bool
    """Whether the program takes the start of a flag for the whole."""
    dry_run: list[str] | None
    """The user's own words, for a program that can check their values without loading anything."""
    timeout_s: int
    as_in_unit: bool
    """Whether the program sees the same files and variables when it is simply run as it does in its unit."""


@frozen
class Objection:
    code: str
    message: str
    fix: str
    is_certain: bool = True
