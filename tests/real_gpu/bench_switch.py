"""A switch's downtime on this machine's own card, beside a bare stop and start of plain units: `make bench-gpu`.

Cold means that the next model's file was dropped from the page cache. It exits 1 if a target is missed.

A request that arrives just as SIGTERM does can hang llama-server. That adds 3 s, after which both kinds of unit kill
it.
"""

import os
import statistics
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tests.lab.system import as_root, run
from tests.lab.waiting import wait_until
from tests.real_gpu.machine import PORT, PREFIX, complete, longest_gap_s, this_machine

MODELS = ("nemo", "mixtral")
CONTEXT = 16384
ROUNDS = 3
MOST_COLD_RATIO = 0.5
MOST_WARM_EXTRA_S = 0.2
UNITS = Path("/run/systemd/system")


def drop_from_cache(path):
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def systemctl(*words):
    run(*as_root("systemctl", *words))


def bare_unit(model):
    return f"{PREFIX}bare-{model}.service"


@contextmanager
def bare_units(machine):
    for model in MODELS:
        command = f"{machine.server} --model {machine.model(model)} --port {PORT} --ctx-size {CONTEXT} --metrics"
        draft = machine.folder / bare_unit(model)
        # A request that arrives with SIGTERM can hang llama-server. hostctl's units give it this long too.
        draft.write_text(f"[Service]\nExecStart={command}\nTimeoutStopSec=3\n")
        run(*as_root("cp", draft, UNITS))
    systemctl("daemon-reload")
    try:
        yield
    finally:
        systemctl("stop", *map(bare_unit, MODELS))
        run(*as_root("rm", *(UNITS / bare_unit(model) for model in MODELS)))
        systemctl("daemon-reload")


def switch_by_hand(old, new):
    run(*as_root("sh", "-c", f"systemctl stop {bare_unit(old)}; systemctl start {bare_unit(new)}"))


def switch_with_hostctl(machine, old, new):
    machine.project.hostctl("switch", PREFIX + new, "--yes")


def time_switches(machine, switch, gaps):
    """Switch to the other model and back, first cold and then warm."""
    for cache in ("cold", "warm"):
        for old, new in (MODELS, MODELS[::-1]):
            if cache == "cold":
                drop_from_cache(machine.model(new))
            gaps[cache].append(longest_gap_s(partial(switch, old, new)))
            print(f"{cache} to {new}: {gaps[cache][-1]:.2f} s", flush=True)


def measure(machine):
    """Return hostctl's gaps and the bare ones, each by the state of the cache. The two take turns."""
    ours = {"cold": [], "warm": []}
    bare = {"cold": [], "warm": []}
    first = MODELS[0]
    machine.deploy(**{model: {"state": "disabled", "model": model, "args": {"ctx-size": CONTEXT}} for model in MODELS})
    with bare_units(machine):
        for _ in range(ROUNDS):
            machine.project.hostctl("enable", PREFIX + first, "--yes")
            time_switches(machine, partial(switch_with_hostctl, machine), ours)
            machine.project.hostctl("disable", PREFIX + first, "--yes")
            systemctl("start", bare_unit(first))
            wait_until(complete, 300, "the plain unit to answer")
            time_switches(machine, switch_by_hand, bare)
            systemctl("stop", bare_unit(first))
    return ours, bare


def main():
    with this_machine() as machine:
        if machine is None:
            sys.exit("This machine has no GPU.")
        ours, bare = measure(machine)
    for cache in ours:
        for name, gaps in (("hostctl", ours[cache]), ("systemctl", bare[cache])):
            print(f"{cache}, {name}: median {statistics.median(gaps):.2f} s of", *(f"{gap:.2f}" for gap in gaps))
    ratio = statistics.median(ours["cold"]) / statistics.median(bare["cold"])
    extra_s = statistics.median(ours["warm"]) - statistics.median(bare["warm"])
    print(f"cold: {ratio:.2f} of a bare stop and start (target {MOST_COLD_RATIO})")
    print(f"warm: {extra_s:+.2f} s beyond it (target {MOST_WARM_EXTRA_S})")
    if ratio > MOST_COLD_RATIO or extra_s > MOST_WARM_EXTRA_S:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
