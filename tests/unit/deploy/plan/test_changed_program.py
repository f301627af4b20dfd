"""A program that was rebuilt in place."""

from hostctl.agent.messages.change import StepKind
from tests.unit.deploy.hosts import Pretend, box, llama


def test_a_deploy_restarts_it_and_says_why():
    host = Pretend().deploy(fleet := box(a=llama(), b=llama(port=8001)))
    host.set("box", "a", program_changed=True)

    (step,) = host.plan(fleet).hosts["box"].steps

    assert (step.name, step.kind) == ("a", StepKind.RESTART)
    assert step.changes[0].startswith("its program has changed since it was proved")
