"""A manifest becomes the text of a unit, or of the drop-in that guards a hand-written one."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import jinja2

from hostctl.agent.gpus.visible_devices import DEVICES
from hostctl.agent.protocol import Json
from hostctl.agent.services.guard import LONGEST_WAIT_S, REFUSAL_STATUS
from hostctl.agent.state.secrets import SECRETS
from hostctl.agent.state.store import RECOVERY_UNIT, SERVICE_USER, unit_name
from hostctl.agent.state.unit_files import marked
from hostctl.agent.system.programs import SYSTEM_PATH
from hostctl.deploy.units import quoting
from hostctl.deploy.units.locations import TEMPLATES

START_LIMIT = 5
RESTART_DELAY_S = 5
STOP_TIMEOUT_S = 90
# So that the probe, which can say why a load timed out, gives up before systemd does.
_PROBE_MARGIN_S = 60
# systemd skips a start in silence for any status from 1 to 254. Only a refusal may do that.
_GUARD_SCRIPT = f'"$@"; case $? in 0) ;; {REFUSAL_STATUS}) exit 1;; *) exit 255;; esac'


@dataclass(frozen=True)
class Site:
    """What a unit needs to know of its host."""

    helper: str
    python: str = "/usr/bin/python3"
    groups: tuple[str, ...] = ("render", "video")


def render_unit(engine: str, manifest: Json, site: Site) -> str:
    """`manifest` also has `secrets`: the name of their folder, or None."""
    settings, name = manifest["settings"], manifest["name"]
    start_timeout = math.ceil(manifest["start_timeout"]) + _PROBE_MARGIN_S
    paths = [*manifest["mounts"], *filter(None, [manifest["program"]]), *manifest["files"]]
    own_home = manifest["user"] == SERVICE_USER
    words = [*settings["argv"], *settings.get("env", {}).values()]
    return marked(
        _environment()
        .get_template(f"{engine}.service.j2")
        .render(
            name=name,
            service=manifest,
            launch={"env": {}, "before": [], "stop": [], "after": [], "directives": {}, **settings},
            after=[RECOVERY_UNIT, *map(unit_name, manifest["after"])],
            mounts=list(dict.fromkeys(paths)),
            guard=_guard(site, name),
            # systemd fills these two in, so they are not quoted.
            probe=f"{quoting.command([*_helper(site), 'prove', name])} ${{MAINPID}} ${{INVOCATION_ID}}",
            groups=site.groups,
            home=f"hostctl/home/{name.replace(':', '_')}" if own_home else None,
            private_tmp=own_home and not any("/tmp" in word for word in words),
            devices=DEVICES / f"{name}.env",
            secrets=manifest["secrets"] and SECRETS / manifest["secrets"] / "env",
            start_timeout=start_timeout,
            stop_timeout=STOP_TIMEOUT_S,
            restart_delay=RESTART_DELAY_S,
            start_limit=START_LIMIT,
            # The cap trips only if the window outlasts that many of the slowest cycle.
            start_window=(START_LIMIT + 1) * (LONGEST_WAIT_S + start_timeout + STOP_TIMEOUT_S + RESTART_DELAY_S),
        )
    )


def render_guard(manifest: Json, site: Site) -> str:
    template = _environment().get_template("guard.conf.j2")
    return marked(template.render(recovery=RECOVERY_UNIT, guard=_guard(site, manifest["name"], "hand-written")))


def _guard(site: Site, *arguments: str) -> str:
    return quoting.command(["/bin/sh", "-c", _GUARD_SCRIPT, "guard", *_helper(site), "guard", *arguments])


def _helper(site: Site) -> list[str]:
    """It runs as root, so it gets none of the service's environment."""
    return ["/usr/bin/env", "-i", f"PATH={SYSTEM_PATH}", site.python, "-I", site.helper]


@cache
def _environment() -> Any:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"word": quoting.word, "command": quoting.command, "assigned": quoting.assignment}
    return environment
