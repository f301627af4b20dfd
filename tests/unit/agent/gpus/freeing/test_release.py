from hostctl.agent.gpus.freeing.release import why_not_free
from hostctl.agent.system.owners import Owner
from tests.unit.agent.gpus.freeing.builders import gpu, on_gpu


def test_a_small_process_keeps_a_gpu_from_being_free_only_if_it_was_meant_to_leave():
    card = gpu("a", on_gpu(Owner("x.service"), 100))
    assert why_not_free(card, []) is None
    assert "--kill" in why_not_free(card, card.card.holders).hint


def test_memory_without_a_process_is_named():
    assert "9000 MiB that no process accounts for" in why_not_free(gpu("a", unattributed=9000), []).summary


def test_a_large_desktop_points_to_idle_memory():
    assert "idle_memory" in why_not_free(gpu("a", on_gpu(Owner(), 900, "Xorg")), []).hint
