import shutil

from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.service import ServiceSecrets
from hostctl.agent.state.generations import read_generations
from tests.unit.agent.fake_host import own


def kept(host, name="a"):
    return [(each.record.state, each.record.entry["args"]) for each in read_generations(host.paths, name)]


def test_the_last_ten_are_kept_with_their_entries(fake_host):
    fake_host.apply((StepKind.START, own("a")))
    for number in range(12):
        fake_host.apply((StepKind.RESTART, own("a", command=f"serve {number}")))

    assert kept(fake_host) == [("enabled", f"serve {number}") for number in range(2, 12)]


def test_an_update_a_plain_restart_and_a_failure_make_none(fake_host):
    fake_host.apply((StepKind.START, own("a")))

    fake_host.apply((StepKind.UPDATE, own("a", drain_timeout=1)))
    fake_host.apply((StepKind.RESTART, own("a", drain_timeout=1)))
    fake_host.apply((StepKind.RESTART, own("a", command="crash")))

    assert kept(fake_host) == [("enabled", "serve")]


def test_the_services_of_a_switch_share_a_number_and_a_retirement_loses_none(fake_host):
    fake_host.apply((StepKind.START, own("a")))

    fake_host.apply((StepKind.STOP, own("a", "disabled")), (StepKind.START, own("b")))
    fake_host.apply((StepKind.RETIRE, own("a", "retired")))

    assert [state for state, _ in kept(fake_host)] == ["enabled", "disabled", "retired"]
    assert read_generations(fake_host.paths, "a")[1].number == read_generations(fake_host.paths, "b")[0].number


def test_a_service_from_before_generations_can_go_back_to_what_it_was(fake_host):
    fake_host.apply((StepKind.START, own("a")))
    shutil.rmtree(fake_host.paths.generations)

    fake_host.apply((StepKind.RESTART, own("a", command="serve more")))

    assert kept(fake_host) == [("enabled", "serve"), ("enabled", "serve more")]


def test_a_generation_refers_to_no_secret(fake_host):
    step = fake_host.make_step(StepKind.START, own("a", secrets="a.1"), new_secrets="a.1")

    fake_host.apply(step, secrets={"a": ServiceSecrets({}, "sk-123456")})

    assert [each.record.secrets for each in read_generations(fake_host.paths, "a")] == [None]
