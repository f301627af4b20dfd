"""What a Compose project gives its services: the real names of volumes and networks, and the meaning of paths."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.onboard.parsers.unknown import unknown

ComposeMapping = dict[str, Any]
"""A Compose file, or a part of one."""


def section(mapping: ComposeMapping, key: str) -> Any:
    """A key that is written with no value is as good as an empty one."""
    return mapping.get(key) or {}


def is_true(value: Any) -> bool:
    return str(value).lower() in ("true", "yes", "on", "y")


def project_name(stated: str | None, env: Mapping[str, str], folder: str) -> str:
    """The variable beats the file's own `name`, which beats the name of its folder."""
    name = env.get("COMPOSE_PROJECT_NAME") or stated or posixpath.basename(posixpath.normpath(folder))
    return re.sub(r"[^a-z0-9_-]", "", name.lower()).lstrip("_-") or unknown("the project's name")


def full_path(path: str, folder: str, env: Mapping[str, str]) -> str:
    """Return a path of the host that a file in this folder names."""
    if path.startswith("~"):
        return posixpath.normpath(f"{env.get('HOME') or unknown('~')}/{path[1:]}")
    if path[:1].isascii():
        return posixpath.normpath(posixpath.join(folder, path))
    # An unknown value starts with a character of its own, and may well be a full path.
    return posixpath.join(folder, path) if path[:1].isalpha() else path


def with_full_paths(service: ComposeMapping, folder: str, env: Mapping[str, str]) -> ComposeMapping:
    """Return a service whose mounts and environment files no longer depend on the folder of its file."""
    service = {**service}
    if volumes := service.get("volumes"):
        service["volumes"] = type(volumes)(_mount_with_full_path(volume, folder, env) for volume in volumes)
    if files := service.get("env_file"):
        listed = files if isinstance(files, list) else [files]
        described = [file if isinstance(file, dict) else {"path": file} for file in listed]
        service["env_file"] = type(listed)(file | {"path": full_path(file["path"], folder, env)} for file in described)
    return service


def _mount_with_full_path(mount: str | ComposeMapping, folder: str, env: Mapping[str, str]) -> str | ComposeMapping:
    if isinstance(mount, dict):
        if mount.get("type") == "bind":
            return mount | {"source": full_path(mount["source"], folder, env)}
        return mount
    source, colon, rest = mount.partition(":")
    if colon and source.startswith((".", "~")):
        return f"{full_path(source, folder, env)}:{rest}"
    return mount


@frozen
class Project:
    name: str
    document: ComposeMapping
    folder: str
    env: Mapping[str, str]

    def real_name(self, kind: str, key: str) -> str:
        """Return what Docker calls one of the project's `networks` or `volumes`."""
        declared = section(section(self.document, kind), key)
        external = declared.get("external")
        if declared.get("name"):
            return str(declared["name"])
        if isinstance(external, dict):
            return str(external.get("name") or key)
        return key if is_true(external) else f"{self.name}_{key}"

    def network_options(self, name: str, service: ComposeMapping) -> Iterator[str]:
        """Yield the service's networks, and every name and address by which its neighbours reach it."""
        if mode := service.get("network_mode"):
            yield f"--network={mode}"
            return
        networks = service.get("networks") or ["default"]
        aliases = [name, *self._link_aliases(name)]
        for key in networks:
            yield f"--network={self.real_name('networks', key)}"
            settings = section(networks, key) if isinstance(networks, dict) else {}
            aliases += section(settings, "aliases")
            for setting, option in (("ipv4_address", "ip"), ("ipv6_address", "ip6"), ("mac_address", "mac-address")):
                if settings.get(setting):
                    yield f"--{option}={settings[setting]}"
        yield from (f"--network-alias={alias}" for alias in dict.fromkeys(aliases))

    def mount_options(self, service: ComposeMapping) -> Iterator[str]:
        for volume in section(service, "volumes"):
            yield self._long_mount_option(volume) if isinstance(volume, dict) else self._short_mount_option(volume)
        for kind, folder in (("secrets", "/run/secrets"), ("configs", "/")):
            for use in section(service, kind):
                source = use["source"] if isinstance(use, dict) else use
                target = str(use.get("target", source) if isinstance(use, dict) else source)
                file = section(section(self.document, kind), source).get("file")
                path = full_path(file, self.folder, self.env) if file else unknown(f"a file for {source} of {kind}")
                yield f"--volume={path}:{posixpath.join(folder, target)}:ro"

    def made_by_compose(self, service: ComposeMapping) -> Iterator[str]:
        """Yield a remark on each volume or network that is right only once Compose has created it."""
        sources = [each.get("source") if isinstance(each, dict) else each for each in section(service, "volumes")]
        volumes = [source.partition(":")[0] for source in sources if source]
        networks = [] if service.get("network_mode") else service.get("networks") or ["default"]
        for kind, keys in (("volumes", volumes), ("networks", networks)):
            for key in keys:
                if {"driver_opts", "ipam", "internal"} & set(section(section(self.document, kind), key)):
                    yield f"{self.real_name(kind, key)} has settings of its own: keep the one that Compose created"

    def _link_aliases(self, name: str) -> Iterator[str]:
        for neighbour in self.document["services"].values():
            for link in section(neighbour, "links"):
                target, _, alias = link.partition(":")
                if target == name and alias:
                    yield alias

    def _short_mount_option(self, volume: str) -> str:
        source, colon, rest = volume.partition(":")
        if colon and re.fullmatch(r"\w[\w.-]*", source):
            source = self.real_name("volumes", source)
        return f"--volume={source}{colon}{rest}"

    def _long_mount_option(self, volume: ComposeMapping) -> str:
        target = volume["target"]
        if volume.get("type") == "tmpfs":
            size = section(volume, "tmpfs").get("size")
            return f"--tmpfs={target}:size={size}" if size else f"--tmpfs={target}"
        source = volume.get("source")
        if source and volume.get("type") == "volume":
            source = self.real_name("volumes", source)
        modes = ["ro"] if is_true(volume.get("read_only")) else []
        if subpath := section(volume, "volume").get("subpath"):
            settings = ["type=volume", f"source={source}", f"target={target}", f"volume-subpath={subpath}", *modes]
            return f"--mount={','.join(settings)}"
        bind = section(volume, "bind")
        modes += [bind[key] for key in ("selinux", "propagation") if bind.get(key)]
        if is_true(section(volume, "volume").get("nocopy")):
            modes.append("nocopy")
        return "--volume=" + ":".join(part for part in (source, target, ",".join(modes)) if part)
