"""A start that is partly on the CPU. The fake host's services hold 20,000 MiB of a card of 24,000."""

from dataclasses import replace

from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.failure import FailureCode
from hostctl.agent.messages.service import Footprint
from hostctl.agent.services.observe import observe_services
from tests.unit.agent.fake_host import own

WHOLE = Footprint(model_mib=19000, other_mib=800, is_required=True, margin_mib=1024, is_from_files=True)
SPILT = replace(WHOLE, model_mib=24000)


def observe(fake_host, record):
    return observe_services(fake_host.context, [record], {})[record.name]


def test_a_start_that_holds_less_than_its_model_is_rolled_back_and_not_learnt(fake_host):
    fake_host.apply((StepKind.START, own("chat", footprint=WHOLE)))

    result = fake_host.apply((StepKind.RESTART, own("chat", command="longer", footprint=SPILT)))

    assert result.failures[0].code is FailureCode.ON_CPU
    assert "about 20% of it runs on the CPU" in result.failures[0].summary
    assert fake_host.running() == {"chat": "serve"}
    assert not fake_host.events()[-1].get("memory_mib")


def test_one_that_was_not_predicted_to_fit_is_ready_and_says_its_share(fake_host):
    record = own("chat", footprint=replace(SPILT, is_required=False))
    fake_host.apply((StepKind.START, record))

    state = observe(fake_host, record)

    assert state.actual == "ready"
    assert state.remarks[0].startswith("about 20% of its model is on the CPU")


def test_the_engines_margin_must_be_free_before_anything_starts(fake_host):
    fake_host.spawn("stranger.service", mib=3500)

    refusal = fake_host.apply(
        (StepKind.START, own("chat", declared_mib=None, need_mib={"rtx": 20000}, footprint=WHOLE))
    )

    assert "1024 MiB more free" in refusal.failures[0].summary


def test_the_stricter_proof_is_pending_for_a_record_from_before_it(fake_host):
    fake_host.apply((StepKind.START, own("chat")))

    assert observe(fake_host, own("chat", footprint=SPILT)).pending


def test_no_clearance_outlasts_its_start(fake_host):
    fake_host.apply((StepKind.START, own("chat")))
    fake_host.apply((StepKind.RESTART, own("chat", command="crash")))

    assert not fake_host.paths.clearance("chat").is_symlink()
