"""Which card and which runtime a move takes, and what it refuses."""

from dataclasses import replace

import pytest

from hostctl.errors import HostctlError
from hostctl.fit.placement import fit_service
from hostctl.inventory.model.fleet import Gpu, Runtime
from hostctl.moving.destination import choose_gpus, choose_runtime, require_movable, require_renamable
from tests.unit.deploy.hosts import box, fleet_of, llama, pipeline


def chosen_cards(taken, held=()):
    large = llama(gpus=["rtx"], memory="20 GiB")
    fleet = fleet_of(a={"chat": large}, b={"other": large})
    sizes = {"little": 8 << 10, "rtx": 24 << 10, "spare": 24 << 10}
    gpus = {name: Gpu(name=name, vendor="nvidia", memory=mib) for name, mib in sizes.items()}
    others = {f"on-{name}": replace(fleet.service("other"), name=f"on-{name}", gpus=(gpus[name],)) for name in taken}
    fleet.hosts["b"] = replace(fleet.hosts["b"], gpus=gpus, services=others)
    chat = fleet.service("chat")
    placements = fit_service(fleet, chat, offline=True).placements
    return [gpu.name for gpu in choose_gpus(chat, fleet.hosts["b"], placements, dict.fromkeys(held, "held"))]


def test_it_takes_a_card_that_it_fits_on_and_that_nothing_must_leave():
    assert chosen_cards(taken=["rtx"]) == ["spare"]
    with pytest.raises(HostctlError, match="it does not fit on little; rtx is taken by on-rtx; spare is taken"):
        chosen_cards(taken=["rtx", "spare"])


def test_it_passes_over_a_card_that_is_held():
    assert chosen_cards(taken=[], held=["rtx"]) == ["spare"]
    with pytest.raises(HostctlError, match="rtx is held; spare is taken"):
        chosen_cards(taken=["spare"], held=["rtx"])


def test_another_vendors_card_needs_a_runtime_of_that_host():
    fleet = box(chat=llama(gpus=["rtx"]))
    chat = fleet.service("chat")
    radeon = (Gpu(name="radeon", vendor="amd"),)
    rocm = Runtime(name="rocm", engine="llamacpp", path="/opt/rocm/llama-server")
    bare = replace(fleet.hosts["box"], name="far", runtimes={})

    assert choose_runtime(chat, bare, chat.gpus, None) == chat.runtime
    assert choose_runtime(chat, replace(bare, runtimes={"rocm": rocm}), radeon, None) == rocm
    with pytest.raises(HostctlError, match="far has no suitable runtime for chat"):
        choose_runtime(chat, bare, radeon, None)


def test_a_pipeline_cannot_be_moved():
    fleet = pipeline()
    with pytest.raises(HostctlError, match="a pipeline cannot be moved"):
        require_movable(fleet.service("head/p"), fleet.hosts["worker"])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("chat", "mine", "has a service named mine"), ("chat", "a b", "no valid unit name"), ("mine", "x", "adopt")],
)
def test_a_rename_is_refused(old, new, cause):
    fleet = box(chat=llama(), mine={"state": "enabled", "managed": False})
    with pytest.raises(HostctlError, match=cause):
        require_renamable(fleet, fleet.service(old), new)
