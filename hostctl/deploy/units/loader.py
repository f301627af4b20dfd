"""Loading the user's templates, and saying in which file and line one of them is broken."""

import os
import traceback
from collections.abc import Iterator
from pathlib import Path

import jinja2
from jinja2 import nodes

from hostctl.errors import InvalidInput
from hostctl.inventory.model.values import Location

BUILT_IN_FOLDER = "hostctl"
PUBLIC_BLOCKS = ("unit", "service")
SUFFIX = ".service.j2"
# What is inside these reaches the output as it is.
_PLAIN_NODES = (nodes.Block, nodes.If, nodes.For, nodes.With, nodes.Output)


class BrokenTemplate(InvalidInput):
    def __init__(self, path: Path, line: int | None, message: str) -> None:
        if path.is_relative_to(Path.cwd()):
            path = path.relative_to(Path.cwd())
        super().__init__(f"{Location(str(path), line)}: {message}")


class UserLoader(jinja2.BaseLoader):
    """Loads from the user's folder, and refuses the mistakes that Jinja would pass over in silence."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._sources: dict[Path, str] = {}
        self._shadows = sorted(folder.glob(f"{BUILT_IN_FOLDER}/*{SUFFIX}"))

    def get_source(self, environment: jinja2.Environment, template: str) -> tuple[str, str, None]:
        if self._shadows:
            message = f"{BUILT_IN_FOLDER}/ names the built-in templates. Extend them from a file in the folder above"
            raise BrokenTemplate(self._shadows[0], 1, message)
        path = self.folder.joinpath(*jinja2.loaders.split_template_path(template))
        if not os.path.lexists(path):
            raise jinja2.TemplateNotFound(template)
        if path not in self._sources:
            source = _read_text(path)
            _check_structure(path, environment.parse(source, template, str(path)))
            self._sources[path] = source
        return self._sources[path], str(path), None

    def locate_error(self, error: Exception) -> tuple[Path, int] | None:
        """Return the innermost line of the user's that was being rendered."""
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if Path(frame.filename) in self._sources and frame.lineno:
                return Path(frame.filename), frame.lineno
        return None

    def locate_text(self, text: str) -> tuple[Path, int] | None:
        """Return the line that is this text, or else the first that has it, in the files that were loaded last."""
        matches = []
        for path, source in reversed(self._sources.items()):
            for number, line in enumerate(source.splitlines(), start=1):
                if line.strip() == text:
                    return path, number
                if text in line:
                    matches.append((path, number))
        return matches[0] if matches else None


def _read_text(path: Path) -> str:
    """Jinja itself takes any line ending."""
    try:
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise BrokenTemplate(path, None, f"it cannot be read: {error.strerror}. Repair or remove it") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise BrokenTemplate(path, line, "it is not UTF-8. Save it in that encoding") from None


def _check_structure(path: Path, template: nodes.Template) -> None:
    if template.find(nodes.Extends) is None:
        if path.name.endswith(SUFFIX):
            first_line = f'{{% extends "{BUILT_IN_FOLDER}/{path.name}" %}}'
            raise BrokenTemplate(path, 1, f"its units would have no guard and no proof. Start it with {first_line}")
        return
    for node in _outside_blocks(template):
        if isinstance(node, nodes.Block):
            _check_block(path, node)
        elif isinstance(node, nodes.If) and node.find(nodes.Block):
            message = "Jinja uses a block whatever the condition around it. Put the `if` inside the block"
            raise BrokenTemplate(path, node.lineno, message)
        elif line := _first_line_of_output(node):
            blocks = " or ".join(f"{{% block {name} %}}" for name in PUBLIC_BLOCKS)
            raise BrokenTemplate(path, line, f"text outside a block does not reach the unit. Move it into {blocks}")


def _check_block(path: Path, block: nodes.Block) -> None:
    if block.name not in PUBLIC_BLOCKS:
        raise BrokenTemplate(path, block.lineno, f"there is no block {block.name}. Use {' or '.join(PUBLIC_BLOCKS)}")
    calls = [call for call in block.find_all(nodes.Call) if _is_super(call)]
    if not calls:
        lost = "the guard, the command and the proof" if block.name == "service" else "the order in which it starts"
        raise BrokenTemplate(path, block.lineno, f"this block drops {lost}. Start it with {{{{ super() }}}}")
    if _count_plain_supers(block) != len(calls):
        message = "{{ super() }} must stay as it is. To override one of its directives, set that again below it"
        raise BrokenTemplate(path, calls[0].lineno, message)


def _is_super(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Call) and isinstance(node.node, nodes.Name) and node.node.name == "super"


def _count_plain_supers(node: nodes.Node) -> int:
    """Count the calls whose text goes through no filter and into no variable."""
    if _is_super(node):
        return 1
    if isinstance(node, _PLAIN_NODES):
        return sum(_count_plain_supers(child) for child in node.iter_child_nodes())
    return 0


def _outside_blocks(parent: nodes.Node) -> Iterator[nodes.Node]:
    for node in parent.iter_child_nodes():
        yield node
        if isinstance(node, nodes.If | nodes.For):
            yield from _outside_blocks(node)


def _first_line_of_output(node: nodes.Node) -> int | None:
    """Empty lines and the unit's own comments do not count."""
    if isinstance(node, nodes.Include):
        return node.lineno
    if not isinstance(node, nodes.Output):
        return None
    for part in node.nodes:
        if not isinstance(part, nodes.TemplateData):
            return part.lineno
        for offset, line in enumerate(part.data.split("\n")):
            if line.strip() and not line.lstrip().startswith(("#", ";")):
                return part.lineno + offset
    return None
