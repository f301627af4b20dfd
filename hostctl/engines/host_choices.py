"""What hostctl adds to a launch for its host to settle at each start. None of it is in the revision."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from hostctl.agent.messages.service import Launch
from hostctl.engines import containers, engine_of
from hostctl.engines.models import chosen_file_links, model_caches
from hostctl.engines.parsed_flags import parse_flags
from hostctl.engines.runtimes import container_engine
from hostctl.inventory.model.fleet import VULKAN, Container, Host, Service

# Every unit has these two, and Docker's daemon, which starts the container, has its own.
_UNIT_LIMITS = {"memlock": "-1:-1", "nofile": "65536:65536"}
# A Podman container inherits every limit but these. Given one, Podman may ask more of the other than the host allows.
_SET_BY_PODMAN = {"nofile": _UNIT_LIMITS["nofile"], "nproc": "-1:-1"}
_OTHER_LIMITS = (
    "core", "cpu", "data", "fsize", "msgqueue", "nice", "nproc", "rss", "rtprio", "rttime", "sigpending", "stack",
)  # fmt: skip
_SIZE_FACTORS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
# A Docker container is outside its unit's cgroup. Each directive has its option, and the values that both read alike.
_RESOURCE_OPTIONS = {
    "MemoryMax": ("--memory", r"\d+[KMGT]?"),
    "TasksMax": ("--pids-limit", r"\d+"),
    "AllowedCPUs": ("--cpuset-cpus", r"[\d,-]+"),
    "CPUAffinity": ("--cpuset-cpus", r"[\d,-]+"),
    "CPUQuota": ("--cpus", r"\d+%"),
    "OOMScoreAdjust": ("--oom-score-adj", r"-?\d+"),
}
_VULKAN_CHOICE = re.compile(r"DRI_PRIME|MESA_VK_DEVICE_SELECT|GGML_VK_VISIBLE_DEVICES|Vulkan[1-9]")
_PATH_IN_VALUE = re.compile(r"""(?:^|[=,"])(/[^,":]+)""")


def with_host_choices(launch: Launch, service: Service, host: Host) -> Launch:
    """Return the launch with the links that its host follows, and what else it finds out for the runtime."""
    links = [link for link in chosen_file_links(service, host) if link in launch.argv]
    if launch.container is None:
        renamed = engine_of(service).renamed_program(launch.argv[0])
        return replace(launch, links=links, renamed_program=renamed, pins_vulkan=_needs_vulkan_pin(service))
    client, verb, *words = launch.argv
    options = [*_limit_options(service), *_volume_options(service, host, words)]
    if service.pipeline and not _user_gives(service, "/dev/infiniband"):
        options += ["--device", "/dev/infiniband"]
    devices = containers.device_options(service)
    if devices and not _chooses_vulkan_device(service):
        start = next(index for index in range(len(words)) if words[index : index + len(devices)] == devices)
        del words[start : start + len(devices)]
        options = devices + options
    return replace(launch, argv=[client, verb, *options, *words], host_options=options, links=links)


def _needs_vulkan_pin(service: Service) -> bool:
    """Mesa can be told to show one card, and not several. A program that hostctl does not know may use Vulkan."""
    assert service.runtime is not None
    may_use_vulkan = service.runtime.backend == VULKAN or not engine_of(service).serves_a_model
    return may_use_vulkan and [gpu.vendor for gpu in service.gpus] == ["amd"] and not _chooses_vulkan_device(service)


def _chooses_vulkan_device(service: Service) -> bool:
    """Whether the inventory picks among the cards itself, by numbers that would change if some were hidden."""
    assert service.runtime is not None
    words = [*service.runtime.env, *service.env, *engine_of(service).flags.words(service.args)]
    return any(_VULKAN_CHOICE.search(word) for word in words)


def _limit_options(service: Service) -> list[str]:
    assert service.runtime is not None
    directives = {name: lines[-1] for name, lines in service.unit.get("Service", {}).items() if lines}
    stated = {}
    for name in (*_UNIT_LIMITS, *_OTHER_LIMITS):
        if value := _soft_and_hard(directives.get(f"Limit{name.upper()}", "")):
            stated[name] = value
    if container_engine(service.runtime) == "docker":
        return _ulimit_options(service, _UNIT_LIMITS | stated) + _resource_options(service, directives)
    if stated.keys() & _SET_BY_PODMAN.keys():
        return _ulimit_options(service, _SET_BY_PODMAN | stated)
    return []


def _soft_and_hard(directive: str) -> str | None:
    """Return a limit like `64M` or `1024:infinity` as two plain numbers, or None if it is in another form."""
    numbers = []
    for part in directive.strip().split(":", 1):
        if size := re.fullmatch(r"(\d{1,15})([KMGT]?)", part):
            numbers.append(int(size[1]) * _SIZE_FACTORS[size[2]])
        elif part == "infinity":
            numbers.append(-1)
        else:
            return None
    return f"{numbers[0]}:{numbers[-1]}"


def _ulimit_options(service: Service, limits: dict[str, str]) -> list[str]:
    options = []
    for name, value in limits.items():
        if not _user_gives(service, f"{name}="):
            options += ["--ulimit", f"{name}={value}"]
    return options


def _resource_options(service: Service, directives: dict[str, str]) -> list[str]:
    options = []
    for directive, (option, pattern) in _RESOURCE_OPTIONS.items():
        value = directives.get(directive, "").replace(" ", ",")
        if re.fullmatch(pattern, value) and not _user_gives(service, option):
            options += [option, f"{int(value[:-1]) / 100:g}" if value.endswith("%") else value]
    return options


def _user_gives(service: Service, text: str) -> bool:
    return any(text in word for word in (service.container or Container()).run_args)


def _volume_options(service: Service, host: Host, words: list[str]) -> list[str]:
    """Mount, read-only, what the service reads and the container's other volumes do not cover."""
    covered = _mount_targets(words)
    options = []
    for path in _paths_to_mount(service, host):
        if not any(path.is_relative_to(target) for target in covered):
            covered.append(path)
            options += ["--volume", f"{path}:{path}:ro"]
    return options


def _mount_targets(words: list[str]) -> list[PurePosixPath]:
    targets = []
    for previous, word in zip(["", *words], words, strict=False):
        is_volume = previous in ("--volume", "-v") or word.startswith("--volume=")
        if is_volume and ":" in word:
            targets.append(word.split(":")[1])
        elif previous == "--mount" or word.startswith("--mount="):
            targets += re.findall(r"\b(?:target|dst|destination)=([^,]+)", word)
    return [PurePosixPath(target) for target in targets]


def _paths_to_mount(service: Service, host: Host) -> Iterator[PurePosixPath]:
    for cache in model_caches(service, host):
        yield PurePosixPath(cache)
    models = [model.path for model in (service.model, service.draft) if model and model.path]
    for path in [*models, *_files_in_flags(service)]:
        # A blob of a cached repository may be a link into the store that the whole cache shares.
        if cached := re.match(r"(/.+)/models--[^/]+/snapshots/", path):
            yield PurePosixPath(cached[1])
        elif re.search(r"-\d{5}-of-\d{5}\.gguf$", path) and path.count("/") > 1:
            yield PurePosixPath(path).parent
        else:
            yield PurePosixPath(path)


def _files_in_flags(service: Service) -> Iterator[str]:
    """Yield the full paths in the flags that name what the engine reads, also in lists, NAME=PATH pairs and JSON."""
    input_flags = engine_of(service).input_flags
    for flag in parse_flags(service).flags:
        if flag.name.partition(".")[0] in input_flags:
            for value in flag.values:
                yield from _PATH_IN_VALUE.findall(value)
