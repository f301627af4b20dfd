from types import SimpleNamespace

from hostctl.agent.headers.reports import read_header
from hostctl.agent.messages.headers import HeaderReply
from hostctl.deploy.rollout.footprints import complete_footprints
from tests.unit.deploy.hosts import Pretend, box, llama
from tests.unit.fit.files import layers, write_gguf


def footprint_after_download(model):
    fleet = box(chat=llama(gpus=["rtx"], args={"ctx-size": 4096}))
    change = Pretend().plan(fleet).hosts["box"].change
    assert not change.steps[0].new.footprint.is_required
    transport = SimpleNamespace(ask=lambda *call, **options: HeaderReply(read_header(str(model))))
    said = []
    return complete_footprints(transport, fleet, {"box": change}, (), said.append)["box"].steps[0].new.footprint, said


def test_a_model_that_arrives_after_the_plan_is_held_to_its_footprint(tmp_path):
    footprint, said = footprint_after_download(write_gguf(tmp_path / "m.gguf"))
    assert (footprint.model_mib, footprint.is_required, said) == (4216, True, [])


def test_its_share_on_the_cpu_is_said_before_the_start(tmp_path):
    footprint, said = footprint_after_download(write_gguf(tmp_path / "m.gguf", tensors=layers(experts=10_000)))
    assert (footprint.is_required, said) == (False, ["box: chat: about 44% of its model will be on the CPU"])
