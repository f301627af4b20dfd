"""Who needs what: the inventory's services, what the host runs or has on trial, and what a rollback restores."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.frozen import frozen
from hostctl.agent.messages.artifacts import ContainerImage, GitBuild, HubModel, PipBuild
from hostctl.agent.messages.codec import StrEnum
from hostctl.agent.messages.disk import DeclaredService, DiskItem, DiskRequest
from hostctl.agent.messages.events import format_time
from hostctl.agent.messages.generations import Generation
from hostctl.agent.messages.going_back import one_step_back
from hostctl.agent.messages.service import Manifest, ServiceRecord, State, unit_name
from hostctl.agent.routing.usage import last_used
from hostctl.agent.state.generations import read_generations
from hostctl.agent.state.store import read_committed, records_in_force, records_in_use
from hostctl.agent.system.systemd import is_running

_SEPARATORS = re.compile(r"""[\s=,;"']+""")
_UNIT_SETTINGS = ("ExecStart", "Environment", "WorkingDirectory")


class Purpose(StrEnum):
    SERVICE = "service"
    ROLLBACK = "rollback"
    PATH_MODEL = "path-model"
    NONE = "none"
    """It once used these things, and keeps none of them."""


@frozen(kw_only=True)
class Claim:
    """All that one version of one service refers to."""

    service: str
    purpose: Purpose
    models: tuple[str, ...] = ()
    """Files and folders, each of which is needed whole."""
    words: tuple[str, ...] = ()
    """Those of its commands and its environment. Any may be a path, a repository or an image."""
    caches: tuple[str, ...] = ()
    hub_models: tuple[HubModel, ...] = ()
    images: tuple[tuple[str, str], ...] = ()
    """Each is an engine and a name."""
    running: bool = False
    last_ran: str | None = None

    @property
    def paths(self) -> list[Path]:
        """Whatever looks like a path. A volume or a search path has several in one word."""
        parts = [part for word in self.words for part in (word, *word.split(":"))]
        return [Path(part) for part in dict.fromkeys([*self.models, *parts]) if part.startswith("/")]


@frozen
class FoundItem:
    item: DiskItem
    delete: Callable[[], None] | None = None


def with_users(item: DiskItem, claims: Iterable[Claim]) -> DiskItem:
    """Return the item with all that these claims on it say: who uses it, why it stays, and when it last ran."""
    claims = list(claims)

    def services(purpose: Purpose) -> tuple[str, ...]:
        return tuple(sorted({claim.service for claim in claims if claim.purpose is purpose}))

    kept_because = item.kept_because
    if services(Purpose.ROLLBACK):
        kept_because = f"a rollback of {', '.join(services(Purpose.ROLLBACK))} needs it"
    elif services(Purpose.PATH_MODEL):
        kept_because = "a path model is in it"
    used_by = services(Purpose.SERVICE)
    return replace(
        item,
        used_by=used_by,
        formerly_used_by=tuple(name for name in services(Purpose.NONE) if name not in used_by),
        kept_because=None if used_by else kept_because,
        running=any(claim.running for claim in claims),
        last_ran=max((claim.last_ran for claim in claims if claim.last_ran), default=None),
    )


def read_claims(context: Context, request: DiskRequest) -> list[Claim]:
    """Return every claim on this host. A record that cannot be read raises Unknown, since it may hold one."""
    paths = context.paths
    committed = read_committed(paths).services
    claims = [_declared_claim(service) for service in request.services]
    claims += [Claim(service="", purpose=Purpose.PATH_MODEL, models=(path,)) for path in request.path_models]
    claims += [_claim(record, Purpose.SERVICE) for record in records_in_use(paths)]
    claims += _live_claims(context, records_in_force(paths), request)
    for folder in sorted(paths.generations.glob("*")):
        claims += _past_claims(read_generations(paths, folder.name), is_retired=folder.name not in committed)
    return claims


def _declared_claim(service: DeclaredService) -> Claim:
    purpose = Purpose.NONE if service.manifest.state is State.RETIRED else Purpose.SERVICE
    claim = _claim(service.manifest, purpose)
    words = [*claim.words]
    if service.program:
        words.append(service.program)
    images = [*claim.images]
    hub_models = []
    for source in service.sources:
        if isinstance(source, HubModel):
            hub_models.append(source)
        elif isinstance(source, ContainerImage):
            images += [(source.engine, source.tag), (source.engine, source.image)]
        elif isinstance(source, PipBuild | GitBuild):
            words.append(source.program)
    return replace(
        claim,
        models=(*claim.models, *service.path_models),
        words=tuple(words),
        images=tuple(images),
        hub_models=tuple(hub_models),
    )


def _claim(manifest: Manifest, purpose: Purpose) -> Claim:
    launch = manifest.launch
    models = manifest.files
    texts = []
    if isinstance(manifest, ServiceRecord):
        texts.append(manifest.unit_text)
        if manifest.hand_over:
            launch = launch or manifest.hand_over.launch
            models += manifest.hand_over.files
    images = []
    if launch:
        texts += [*launch.argv, *launch.env.values()]
        texts += [word for command in (*launch.before, *launch.stop, *launch.after) for word in command]
        texts += [value for keys in launch.directives.values() for values in keys.values() for value in values]
        if launch.container:
            images.append((launch.container.engine, launch.container.image))
    return Claim(
        service=manifest.name,
        purpose=purpose,
        models=models,
        words=_words(texts),
        caches=manifest.model_caches,
        images=tuple(images),
    )


def _words(texts: Iterable[str]) -> tuple[str, ...]:
    """Each text also stays whole, since a path may have a space in it."""
    return tuple(dict.fromkeys(word for text in texts for word in (text, *_SEPARATORS.split(text)) if word))


def _live_claims(context: Context, records: dict[str, ServiceRecord], request: DiskRequest) -> Iterator[Claim]:
    """Yield what each unit's own settings name, which covers one that was written or edited by hand."""
    declared = [service.manifest for service in request.services if service.manifest.state is not State.RETIRED]
    names = list(dict.fromkeys([*records, *(manifest.name for manifest in declared)]))
    units = context.systemd.show(map(unit_name, names), ["ActiveState", "Job", *_UNIT_SETTINGS])
    for name in names:
        unit = units[unit_name(name)]
        claim = (
            _claim(records[name], Purpose.SERVICE) if name in records else Claim(service=name, purpose=Purpose.SERVICE)
        )
        claim = replace(claim, words=claim.words + _words(unit.get(key, "") for key in _UNIT_SETTINGS))
        if is_running(unit):
            claim = replace(claim, running=True, last_ran=context.clock.timestamp())
        elif used_at := last_used(context.paths, name):
            claim = replace(claim, last_ran=format_time(used_at))
        yield claim


def _past_claims(generations: list[Generation], *, is_retired: bool) -> Iterator[Claim]:
    """Yield what each generation used. One that was enabled ran until the next took its place."""
    # A rollback after a failed deploy returns to the newest.
    restorable = [] if is_retired else [one_step_back(generations), *generations[-1:]]
    for generation, following in zip_longest(generations, generations[1:]):
        claim = _claim(generation.record, Purpose.ROLLBACK if generation in restorable else Purpose.NONE)
        if generation.record.enabled:
            claim = replace(claim, last_ran=(following or generation).time)
        yield claim
