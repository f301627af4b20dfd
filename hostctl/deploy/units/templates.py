"""The unit templates: the built-in ones, and the user's, which extend them.

A change to what the user's templates add restarts a service, and a change to the built-in ones never does. To tell the
two apart, the user's templates are also rendered on top of stand-ins that never change, and that result is hashed.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from hostctl import engines
from hostctl.deploy.units import quoting
from hostctl.deploy.units.directives import NotADirective, UnitLine, read_unit
from hostctl.deploy.units.loader import BUILT_IN_FOLDER, PUBLIC_BLOCKS, SUFFIX, BrokenTemplate, UserLoader
from hostctl.deploy.units.locations import TEMPLATES
from hostctl.folders import cache_folder
from hostctl.inventory.model.fleet import Service

# Hosts store hashes that cover these two. Changing them would restart every service with a template of the user's.
_BASE_STAND_IN = """\
[Unit]
{% block unit %}X-Base=unit
{% endblock %}

X-End=unit
[Service]
{% block service %}X-Base=service
{% endblock %}

X-End=service
"""
_ENGINE_STAND_IN = """\
{% extends "base.service.j2" %}
{% block unit %}{{ super() }}
X-Engine=unit
{% endblock %}
{% block service %}{{ super() }}
X-Engine=service
{% endblock %}
"""
_SAFEGUARDS = {"ExecCondition": "guard", "ExecStartPost": "proof"}


class _BytecodeCache(jinja2.FileSystemBytecodeCache):
    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):  # A cache that cannot be written only costs time.
            super().dump_bytecode(bucket)


def public_variables(service: Service) -> dict[str, object]:
    """Return what the user's templates may use. Each value comes from the inventory alone."""
    return {
        "name": service.name,
        "host": service.host,
        "engine": engines.engine_of(service).name,
        "runtime": service.runtime.name if service.runtime else None,
        "model": service.model.name if service.model else None,
        "gpus": [gpu.name for gpu in service.gpus],
        "listen": service.listen,
        "port": service.port,
    }


def render_guard(*, guard: str, recovery: str) -> str:
    return _built_ins_alone().get_template("guard.conf.j2").render(guard=guard, recovery=recovery)


class Templates:
    """The built-in templates, with those of a folder of the user's, which need not exist. Each file is read once."""

    def __init__(self, folder: Path | None) -> None:
        self._user = UserLoader(folder) if folder and folder.is_dir() else None
        self._on_built_ins = _environment(jinja2.FileSystemLoader(TEMPLATES), self._user)
        self._on_stand_ins = _environment(_stand_in_loader(), self._user)

    def render_unit(self, service: Service, parts: object) -> str:
        """Return the unit's text, or raise BrokenTemplate. The built-in templates know `parts` as `hostctl`."""
        environment = _built_ins_alone() if self.digest(service) is None else self._on_built_ins
        text = _render(environment, service, {"hostctl": parts})
        return re.sub(r"\n{3,}", "\n\n", text)

    def digest(self, service: Service) -> str | None:
        """Return a hash of the directives that the user's templates add, or None if they add none.

        It raises BrokenTemplate for any mistake in them.
        """
        if self._user is None:
            return None
        directives = self._checked_directives(self._user, service)
        if directives == read_unit(_render(_stand_ins_alone(), service, {})):
            return None
        return hashlib.sha256(json.dumps(directives).encode()).hexdigest()[:12]

    def _checked_directives(self, user: UserLoader, service: Service) -> list[UnitLine]:
        def broken(place: tuple[Path, int] | None, message: str) -> BrokenTemplate:
            path, line = place or (user.folder, None)
            return BrokenTemplate(path, line, message)

        try:
            text = _render(self._on_stand_ins, service, {})
        except BrokenTemplate:
            raise
        except jinja2.TemplateSyntaxError as error:
            raise BrokenTemplate(Path(error.filename or user.folder), error.lineno, str(error.message)) from None
        except Exception as error:  # A template is a program, and can raise anything.
            raise broken(user.locate_error(error), _explain(error, service)) from None
        try:
            directives = read_unit(text)
        except NotADirective as error:
            place = user.locate_text(error.line) or user.locate_text(error.line.split()[0])
            raise broken(place, f"systemd would ignore the line {error.line!r}. Write it as Key=value") from None
        for block in PUBLIC_BLOCKS:
            markers = [line for line in directives if line.key in ("X-Base", "X-End") and line.value == block]
            if markers != [UnitLine(block.title(), "X-Base", block), UnitLine(block.title(), "X-End", block)]:
                cause = f"for {service.label}, hostctl's own lines of [{block.title()}] are lost or misplaced"
                fix = "The block needs one {{ super() }} on a line of its own, and no [Section] line"
                raise broken(user.locate_text(f"block {block}"), f"{cause}. {fix}")
        for key, safeguard in _SAFEGUARDS.items():
            if UnitLine("Service", key, "") in directives:
                raise broken(user.locate_text(f"{key}="), f"an empty {key}= drops the {safeguard}. Remove this line")
        return directives


def _explain(error: Exception, service: Service) -> str:
    if isinstance(error, jinja2.UndefinedError):
        return f"{error.message}. The variables are {', '.join(public_variables(service))}"
    built_in = f"{BUILT_IN_FOLDER}/{_template_name(service)}"
    if isinstance(error, jinja2.TemplateNotFound):
        return f"there is no template {error.name}. The built-in one is {built_in}"
    if isinstance(error, RecursionError):
        return f"it extends or includes itself. Extend the built-in template of its name, in {BUILT_IN_FOLDER}/"
    return f"it cannot be rendered for {service.label}: {error}"


def _render(environment: jinja2.Environment, service: Service, private: Mapping[str, object]) -> str:
    return environment.get_template(_template_name(service)).render(**public_variables(service), **private)


def _template_name(service: Service) -> str:
    return engines.engine_of(service).name + SUFFIX


def _environment(built_in: jinja2.BaseLoader, user: UserLoader | None = None) -> jinja2.Environment:
    """A plain name is the user's template if there is one, and otherwise the built-in one."""
    loaders = [jinja2.PrefixLoader({BUILT_IN_FOLDER: built_in}), built_in]
    if user:
        loaders.insert(0, user)
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters |= {"word": quoting.word, "command": quoting.command, "assigned": quoting.assignment}
    return environment


def _stand_in_loader() -> jinja2.BaseLoader:
    by_engine = {name + SUFFIX: _ENGINE_STAND_IN for name in engines.NAMES}
    return jinja2.DictLoader({"base" + SUFFIX: _BASE_STAND_IN, **by_engine})


@cache
def _built_ins_alone() -> jinja2.Environment:
    environment = _environment(jinja2.FileSystemLoader(TEMPLATES))
    # Every deploy renders every unit to see whether it is up to date, and compiling would be most of that work.
    environment.bytecode_cache = _BytecodeCache(str(cache_folder()), f"template-%s.jinja-{jinja2.__version__}")
    return environment


@cache
def _stand_ins_alone() -> jinja2.Environment:
    return _environment(_stand_in_loader())
