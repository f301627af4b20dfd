"""The `podman run` that Podman's generator makes of a [Container] section (podman-systemd.unit)."""

import posixpath
from collections.abc import Sequence

from hostctl.errors import InvalidInput
from hostctl.onboard.parsers.imported import Directive, ImportContext
from hostctl.onboard.parsers.unit_syntax import directive_values, last_value, parse_directives, split_words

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
_TRUE = ("1", "yes", "true", "on")


def podman_command(directives: Sequence[Directive], context: ImportContext) -> tuple[list[str], list[str]]:
    """Return the command line, and a warning for the keys that have no place in it."""
    image = last_value(directives, "Container", "Image")
    if not image:
        raise InvalidInput("the [Container] section has no Image=; add it, or import the whole file")
    argv = ["podman", "run"]
    left_out = []
    for key in dict.fromkeys(key for section, key, _ in directives if section == "Container"):
        values = directive_values(directives, "Container", key)
        if key in _WHOLE_VALUE:
            separator = ":" if key == "SecurityLabelType" else "="
            argv += [f"--{_WHOLE_VALUE[key]}{separator}{_real_name(key, value, context)}" for value in values]
        elif key in _EACH_WORD:
            words = [word for value in values for word in split_words(value)]
            argv += [f"--{_EACH_WORD[key]}={word.removeprefix('-')}" for word in words]
        elif key in _WHEN_TRUE:
            if last_value(directives, "Container", key).lower() in _TRUE:
                argv.append(f"--{_WHEN_TRUE[key]}")
        elif key == "PodmanArgs":
            argv += [word for value in values for word in split_words(value)]
        elif key not in ("Image", "Exec"):
            left_out.append(f"{key}=")
    argv += [image, *split_words(last_value(directives, "Container", "Exec"))]
    warnings = [f"not carried over from [Container]: {', '.join(left_out)}"] if left_out else []
    return argv, warnings


def _real_name(key: str, value: str, context: ImportContext) -> str:
    """Return the value, with the name of a network or volume that a file beside this one defines, or a full path."""
    name, colon, rest = value.partition(":")
    suffix = f".{key.lower()}"
    if name.endswith(suffix):
        directives, _ = parse_directives(context.read(posixpath.join(context.folder, name)) or "")
        name = last_value(directives, key, f"{key}Name") or f"systemd-{name.removesuffix(suffix)}"
    elif key == "Volume" and name.startswith("."):
        name = posixpath.normpath(posixpath.join(context.folder, name))
    return f"{name}{colon}{rest}"
