"""Which on-demand services stop so that another has room. It is pure."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple


class Neighbour(NamedTuple):
    """An on-demand service that is loaded."""

    name: str
    frees_mib: Mapping[str, int]
    """What its stop gives back, by GPU."""


def choose_leaving(
    missing_mib: Mapping[str, int], neighbours: Sequence[Neighbour], answering: Collection[str]
) -> list[str] | None:
    """Return the names of the neighbours to stop, or None if those that are not answering hold too little.

    `neighbours` has the least recently used first. None of those chosen could be spared, and the last of them is chosen
    only because all the ones before it are not enough.
    """
    idle = [neighbour for neighbour in neighbours if neighbour.name not in answering]
    if not _is_enough(idle, missing_mib):
        return None
    leaving = idle
    for neighbour in reversed(idle):
        others = [other for other in leaving if other is not neighbour]
        if _is_enough(others, missing_mib):
            leaving = others
    return [neighbour.name for neighbour in leaving]


def _is_enough(leaving: Sequence[Neighbour], missing_mib: Mapping[str, int]) -> bool:
    return all(sum(each.frees_mib.get(gpu, 0) for each in leaving) >= mib for gpu, mib in missing_mib.items())
