"""What becomes of the new entry when the host does not take the adoption. The host's answers are stand-ins."""

import pytest

from hostctl.agent.messages.discover import DiscoveredUnit, Discovery, ReadFilesReply
from hostctl.deploy.rollout import results
from hostctl.errors import Exit, HostctlError
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.onboard import discovery, root_access
from hostctl.onboard.adopt import proposal, workflow
from hostctl.transport.errors import AgentRefused, Unreachable
from tests.lab.project import Project

VARS = "# My box.\nhostctl_gpus:\n  card: {vendor: nvidia}\n"
UNIT = "[Service]\nExecStart=/opt/llama-server -m /srv/m.gguf --port 9000\n"


@pytest.mark.parametrize(
    ("result", "exit_code", "advice", "keeps_entry"),
    [
        (results.not_begun(AgentRefused("busy")), Exit.FAILED, "nothing was changed: busy", False),
        (results.not_begun(Unreachable("no route")), Exit.UNKNOWN, "nothing was changed: no route", False),
        (results.unknown(Unreachable("cut off")), Exit.UNKNOWN, "run adopt again", True),
    ],
    ids=["refused", "never-reached", "outcome-unknown"],
)
def test_the_entry_stays_only_if_the_host_may_have_recorded_it(
    tmp_path, monkeypatch, result, exit_code, advice, keeps_entry
):
    project = Project(tmp_path)
    project.write("inventory/hosts.yml", {"gpu_hosts": {"hosts": {"box": None}}})
    file = project.write("inventory/host_vars/box.yml", VARS)
    unit = DiscoveredUnit(name="chat", running=True, boots=True, texts={"chat.service": UNIT})
    monkeypatch.setattr(root_access, "discover", lambda *_: Discovery(hostname="box", root=True, units=(unit,)))
    monkeypatch.setattr(discovery, "ask", lambda *_: ReadFilesReply({}))
    monkeypatch.setattr(workflow, "_plan", lambda *_: None)
    monkeypatch.setattr(workflow, "apply_plan", lambda *_: {"box": result})
    monkeypatch.setattr(workflow, "update_wiki", lambda *_: [])
    options = InventoryOptions(sources=(str(tmp_path / "inventory"),))
    adoption = proposal.propose_adoption(options, "box/chat", as_command=False)

    with pytest.raises(HostctlError, match=advice) as raised:
        workflow.adopt(None, adoption, print)

    assert raised.value.exit_code == exit_code
    if keeps_entry:
        assert "  chat:\n    state: enabled\n" in file.read_text()
    else:
        assert file.read_text() == VARS
