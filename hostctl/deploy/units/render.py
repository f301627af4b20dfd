"""Writing the text of a service's unit, or of the drop-in that guards a hand-written one.

The values are worked out here, and Jinja only lays them out, because systemd's quoting is not the shell's. Rendering
on the controller also keeps a deploy's round trips from growing with its services.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.service import SERVICE_USER, Launch, ServiceRecord, service_home, unit_name
from hostctl.agent.services.guard import REFUSAL_STATUS
from hostctl.agent.state.paths import RECOVERY_UNIT, Paths
from hostctl.agent.state.unit_files import STOP_GRACE_S, marked
from hostctl.agent.system.accounts import own_group
from hostctl.agent.system.programs import SYSTEM_PATH
from hostctl.deploy.units import quoting
from hostctl.deploy.units.start_command import start_command
from hostctl.deploy.units.templates import Templates, render_guard
from hostctl.engines import engine_of
from hostctl.engines.containers import stop_command
from hostctl.inventory.model.fleet import RETIRED, Fleet, Service

# The guard and the monitor pace the restarts. This limit only ends the loop of a guard that is itself broken.
START_LIMIT = 10
START_WINDOW_S = 60
RESTART_DELAY_S = 0
STOP_TIMEOUT_S = 90
# The proof can say why a load timed out, so it must give up before systemd does.
_PROOF_MARGIN_S = 60
# systemd skips a start in silence for any status from 1 to 254. Only a refusal may do that.
# $0 is the clearance of a start whose guard has just been run, and it is good for that one start.
_GUARD_SCRIPT = (
    f'[ -e "$0" ] && /bin/rm "$0" && exit 0; "$@"; case $? in 0) ;; {REFUSAL_STATUS}) exit 1;; *) exit 255;; esac'
)
# It finds /tmp or /var/tmp as a whole path or the start of one, also inside a word like --log=/tmp/x or -o/tmp/x.
_TEMPORARY_PATH = re.compile(r"(^-\w|(?<![\w~-]))(/var)?/tmp(?![\w.-])")
_PATHS = Paths()
_HOMES = "/var/lib/hostctl/home"
_KEY_FOLDERS = "/run/hostctl-keys"


@frozen(kw_only=True)
class UnitParts:
    """What the built-in templates are filled with. None of it is public."""

    launch: Launch
    start: str
    guard: str
    proof: str
    after: list[str]
    required_paths: list[str]
    own_group: str | None
    groups: Sequence[str]
    home: str | None
    hidden_folders: list[str]
    private_tmp: bool
    has_low_port: bool
    device_file: str
    secret_file: str | None
    start_timeout: int
    stop_timeout: int = STOP_TIMEOUT_S
    restart_delay: int = RESTART_DELAY_S
    start_limit: int = START_LIMIT
    start_window: int = START_WINDOW_S


class UnitRenderer:
    """Renders the units of one host. Each method raises InvalidInput if one of the user's templates is broken."""

    def __init__(self, templates: Templates, python: str, groups: Sequence[str]) -> None:
        self._templates = templates
        self._python = python
        self._groups = groups

    def with_unit_text(self, service: Service, record: ServiceRecord) -> ServiceRecord:
        """Return the record with the text to install for it, which is made from the record's own launch."""
        text = self._render(service, record, self._python)
        return replace(record, unit_text=text, agent_paths=(self._python, str(_PATHS.agent_link)))

    def is_outdated(self, service: Service, record: ServiceRecord) -> bool:
        """Whether this hostctl would write other text for the record than it has."""
        if service.state == RETIRED or record.managed != service.managed:
            return False
        # Ansible and plain SSH may reach one Python by two paths, which is no reason to rewrite a unit.
        python = record.agent_paths[0] if record.agent_paths else self._python
        return self._render(service, record, python) != record.unit_text

    def template_digest(self, service: Service) -> str | None:
        """Return a hash of what the user's templates add to the service's unit, or None if they add nothing."""
        return self._templates.digest(service) if _has_own_unit(service) else None

    def _render(self, service: Service, record: ServiceRecord, python: str) -> str:
        if record.is_own:
            parts = self._unit_parts(record, python)
            if engine_of(service).serves_a_model:
                parts = _with_prompt_stop(parts)
            return marked(self._templates.render_unit(service, parts))
        guard = _guard_command(python, record.name, "hand-written")
        return marked(render_guard(guard=guard, recovery=RECOVERY_UNIT))

    def _unit_parts(self, record: ServiceRecord, python: str) -> UnitParts:
        launch = record.launch
        assert launch is not None
        paths = [*record.mounts, record.program, *record.files]
        has_own_home = launch.user == SERVICE_USER
        uses_tmp = any(_TEMPORARY_PATH.search(word) for word in [*launch.argv, *launch.env.values()])
        group = own_group(record)
        prove = quoting.command([*_agent_command(python), "prove", record.name])
        return UnitParts(
            launch=launch,
            start=start_command(launch),
            guard=_guard_command(python, record.name),
            # systemd fills these two in, so they are not quoted.
            proof=prove + " ${MAINPID} ${INVOCATION_ID}",
            after=[RECOVERY_UNIT, *map(unit_name, record.loads_after)],
            required_paths=[path for path in dict.fromkeys(paths) if path],
            own_group=group,
            groups=[SERVICE_USER, *self._groups] if group else self._groups,
            home=service_home(record.name) if has_own_home else None,
            hidden_folders=_hidden_folders(record.name, launch) if has_own_home else [],
            private_tmp=has_own_home and not uses_tmp,
            has_low_port=record.port is not None and record.port < 1024,
            device_file=str(_PATHS.device_variables(record.name)),
            secret_file=str(_PATHS.secret_variables(record.secrets)) if record.secrets else None,
            start_timeout=math.ceil(record.start_timeout) + _PROOF_MARGIN_S,
        )


def check_templates(fleet: Fleet) -> None:
    """Raise InvalidInput if one of the user's templates is broken for any service. It contacts no host."""
    for host in fleet.hosts.values():
        templates = Templates(host.templates)
        for service in filter(_has_own_unit, host.services.values()):
            templates.digest(service)


def _with_prompt_stop(parts: UnitParts) -> UnitParts:
    """Have the server killed soon after SIGTERM. This is the unit's own business, so it is in no revision."""
    launch = parts.launch
    if "TimeoutStopSec" in launch.directives.get("Service", {}):
        return parts
    if launch.container is None:
        return replace(parts, stop_timeout=STOP_GRACE_S)
    # Only the container's engine can kill it, and the unit's time-out must leave that engine time to clean up.
    stop = stop_command(launch.container.engine, launch.container.name, STOP_GRACE_S)
    return replace(parts, launch=replace(launch, stop=[stop]))


def _hidden_folders(name: str, launch: Launch) -> list[str]:
    """Return the folders in which a service sees only its own part. One that names another's home may see them all."""
    directives = [line for lines in launch.directives.get("Service", {}).values() for line in lines]
    settings = " ".join([*launch.argv, *launch.env.values(), *directives])
    own_home = re.escape(f"/var/lib/{service_home(name)}") + r"(?![\w.@-])"
    if _HOMES in re.sub(own_home, "", settings):
        return [_KEY_FOLDERS]
    return [_KEY_FOLDERS, _HOMES]


def _has_own_unit(service: Service) -> bool:
    return service.managed and service.state != RETIRED


def _guard_command(python: str, name: str, *options: str) -> str:
    shell = ["/bin/sh", "-c", _GUARD_SCRIPT, str(_PATHS.clearance(name))]
    return quoting.command([*shell, *_agent_command(python), "guard", name, *options])


def _agent_command(python: str) -> list[str]:
    """The agent runs as root, so it gets none of the service's environment."""
    return ["/usr/bin/env", "-i", f"PATH={SYSTEM_PATH}", python, "-I", str(_PATHS.agent_link)]
