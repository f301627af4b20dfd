"""A small fleet, and events as a host writes them."""

import itertools
from pathlib import Path

from hostctl import engines
from hostctl.history import record_files
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.model.host_settings import Connection

_ids = itertools.count()


def llama(state="enabled", **keys):
    return {"state": state, "runtime": "llama", "model": "small", "gpus": ["rtx"], "port": 8000} | keys


def fleet_of(wiki: Path, **hosts):
    built = {}
    for name, services in hosts.items():
        variables = {
            "hostctl_runtimes": {"llama": {"engine": "llamacpp", "path": "/opt/llama-server", "version": "b7000"}},
            "hostctl_models": {"small": {"path": "/srv/small.gguf"}},
            "hostctl_gpus": {"rtx": {"vendor": "nvidia", "memory": "24 GiB"}},
            "hostctl_services": services,
        }
        builder = HostBuilder(name, variables, {}, engines.NAMES)
        built[name] = builder.build(Connection(address=f"{name}.example"))
        assert not builder.problems
    return Fleet(hosts=built, wiki=wiki)


def event(service="chat", action="enable", day=1, **keys):
    identity = {"version": 1, "id": f"e{next(_ids)}", "time": f"2026-08-{day:02}T09:00:00Z", "host": "box"}
    return identity | {"service": service, "action": action, "by": "ops", "reason": None, "outcome": "done"} | keys


def started(service="chat", day=1, **keys):
    return event(service, "enable", day, **{"step": "start", "running": True, "gpus": ["rtx"]} | keys)


def stopped(service="chat", day=2, action="disable", **keys):
    return event(service, action, day, **{"step": "stop", "running": False, "gpus": ["rtx"]} | keys)


def retired(service="chat", day=16, **keys):
    return stopped(service, day, "retire", step="retire", **keys)


def happen(wiki, *events):
    assert record_files.append(wiki, "box", events) == (len(events), [])


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}
