"""The `podman run` that Podman's generator makes of a [Container] section (podman-systemd.unit)."""

from collections.abc import Sequence

from hostctl.errors import InvalidInput
from hostctl.onboard.parsers.imported import Directive
from hostctl.onboard.parsers.unit_syntax import values_of, words_of

_WHOLE_VALUE = {
    "AddHost": "add-host", "ContainerName": "name", "DNS": "dns", "Entrypoint": "entrypoint", "GroupAdd": "group-add",
    "HostName": "hostname", "IP": "ip", "LogDriver": "log-driver", "Memory": "memory", "Network": "network",
    "NetworkAlias": "network-alias", "PidsLimit": "pids-limit", "PublishPort": "publish", "Pull": "pull",
    "SeccompProfile": "security-opt=seccomp", "SecurityLabelType": "security-opt=label=type", "ShmSize": "shm-size",
    "Timezone": "tz", "Tmpfs": "tmpfs", "Ulimit": "ulimit", "User": "user", "UserNS": "userns", "Volume": "volume",
    "WorkingDir": "workdir",
}  # fmt: skip
_EACH_WORD = {
    "AddCapability": "cap-add", "AddDevice": "device", "Annotation": "annotation", "DropCapability": "cap-drop",
    "Environment": "env", "EnvironmentFile": "env-file", "Label": "label", "Mount": "mount", "Secret": "secret",
    "Sysctl": "sysctl",
}  # fmt: skip
_WHEN_TRUE = {
    "NoNewPrivileges": "security-opt=no-new-privileges",
    "ReadOnly": "read-only",
    "RunInit": "init",
    "SecurityLabelDisable": "security-opt=label=disable",
}


def podman_run(directives: Sequence[Directive]) -> tuple[list[str], list[str]]:
    """The command line, and a warning for the keys that have no place in it."""
    images = values_of(directives, "Container", "Image")
    if not images:
        raise InvalidInput("the [Container] section has no Image=; add it, or import the whole file")
    argv, left_out = ["podman", "run"], []
    for key in dict.fromkeys(key for section, key, _ in directives if section == "Container"):
        values = values_of(directives, "Container", key)
        if key in _WHOLE_VALUE:
            separator = ":" if key == "SecurityLabelType" else "="
            argv += [f"--{_WHOLE_VALUE[key]}{separator}{_resource(key, value)}" for value in values]
        elif key in _EACH_WORD:
            words = [word for value in values for word in words_of(value)]
            argv += [f"--{_EACH_WORD[key]}={word.removeprefix('-')}" for word in words]
        elif key in _WHEN_TRUE:
            argv += [f"--{_WHEN_TRUE[key]}" for value in values[-1:] if value.lower() in ("1", "yes", "true", "on")]
        elif key == "PodmanArgs":
            argv += [word for value in values for word in words_of(value)]
        elif key not in ("Image", "Exec"):
            left_out.append(f"{key}=")
    argv += [images[-1], *words_of("".join(values_of(directives, "Container", "Exec")[-1:]))]
    return argv, [f"not carried over from [Container]: {', '.join(left_out)}"] * bool(left_out)


def _resource(key: str, value: str) -> str:
    """A network or volume that another Quadlet file defines has this name by default."""
    name, colon, rest = value.partition(":")
    suffix = f".{key.lower()}"
    return f"systemd-{name.removesuffix(suffix)}{colon}{rest}" if name.endswith(suffix) else value
