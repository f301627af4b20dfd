from hostctl.agent.messages.discover import DiscoveredCard
from hostctl.onboard.init import hardware


def card(model, arch="gfx1201", total_mib=32768):
    return DiscoveredCard(vendor="amd", pci=None, model=model, arch=arch, total_mib=total_mib)


def test_cards_are_named_after_their_model():
    models = ["NVIDIA GeForce RTX 3090", "AMD Radeon AI PRO R9700", "NVIDIA H100 80GB HBM3", "AMD Radeon AI PRO R9700"]
    names = hardware.name_cards([*map(card, models), card(None)])
    assert list(names) == ["rtx3090", "r9700-a", "h100", "r9700-b", "gfx1201"]


def test_an_integrated_gpu_is_told_from_one_that_runs_models():
    cards = [card("", "gfx1103", 16384), card("", None, 512), card("", "gfx1151", 512), card("")]
    assert [hardware.is_integrated(each) for each in cards] == [True, True, False, False]


def test_only_the_disks_in_use_are_mounts():
    points = ["", "/mnt", "/mnt/models", "/mnt/films", "/usr"]
    assert hardware.mounts_under(["/mnt/models/a", "/usr/bin/x", "/opt/y"], points) == ["/mnt/models"]
