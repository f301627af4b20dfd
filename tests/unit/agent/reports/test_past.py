from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.going_back import PastRequest, one_step_back
from hostctl.agent.reports.past import read_past
from hostctl.agent.services.observe import observe_services
from tests.unit.agent.fake_host import own


def past(host, revision="serve"):
    return read_past(host.context, PastRequest({"a": revision})).services["a"]


def remarks(host, record):
    return " ".join(observe_services(host.context, [record], {})["a"].remarks)


def test_a_step_back_passes_over_a_change_that_left_the_entry_as_it_found_it(fake_host):
    fake_host.apply((StepKind.START, own("a")))
    fake_host.apply((StepKind.RESTART, own("a", command="serve more")))
    fake_host.apply((StepKind.UPDATE, own("a", command="serve more", entry={"aliases": ["x"]})))
    fake_host.apply((StepKind.RESTART, own("a", command="serve more --key", entry={"aliases": ["x"]})))

    assert one_step_back(past(fake_host).generations).record.revision == "serve"


def test_settings_that_failed_are_remembered_past_other_changes_and_only_for_those_settings(fake_host):
    fake_host.apply((StepKind.START, own("a")))
    fake_host.apply((StepKind.RESTART, own("a", command="crash")))
    fake_host.apply((StepKind.INSTALL, own("b", "disabled")))

    attempt = past(fake_host, "crash").failed_attempt

    assert f"tried (deploy by me at {attempt.time}) and rolled back: " in remarks(fake_host, own("a", command="crash"))
    assert "exited" in attempt.cause
    assert past(fake_host).failed_attempt is None
    assert "settings have changed in the inventory" in remarks(fake_host, own("a", command="serve more"))
