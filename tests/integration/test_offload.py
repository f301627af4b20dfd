"""A model that is partly on the CPU, with the real llama-server behind a stand-in that spills as a GPU build does."""

from tests.lab.project import llama_service
from tests.lab.scenes import declare

NO_LAYERS = "export LLAMA_ARG_N_GPU_LAYERS=0"


def chat(**keys):
    return {"chat": llama_service(8000, ["rtx3090"], runtime="scripted", **keys)}


def test_a_start_on_the_cpu_fails_unless_it_is_accepted(host, project):
    declare(project, host, chat())
    project.hostctl("deploy", "--yes")

    declare(project, host, chat(env={"BEFORE": NO_LAYERS}))
    assert "about 100% of it runs on the CPU" in project.hostctl("deploy", "--yes", expect=1).stderr
    assert [list(held.values()) for held in host.holders().values() if held] == [[1000]]

    # With the service stopped, a stranger leaves room for it, but not for the margin that llama.cpp keeps.
    declare(project, host, chat())
    [card] = project.json("status", "dankserver:rtx3090")["hosts"][0]["gpus"]
    host.run("systemctl stop chat")
    host.hold(card["memory_total_mib"] - 1400)
    assert "moves part of it to the CPU" in project.hostctl("restart", "chat", "--yes", expect=1).stderr
    declare(project, host, chat(ignore=["foreign-holder"]))
    assert "of it runs on the CPU" in project.hostctl("restart", "chat", "--yes", expect=1).stderr

    declare(project, host, chat(ignore=["foreign-holder", "does-not-fit"]))
    project.hostctl("restart", "chat", "--yes")
    [service] = project.json("status")["hosts"][0]["services"]
    assert service["actual"] == "ready"
    assert "of its model is on the CPU" in service["remarks"][0]
    assert host.succeeds("test ! -e /run/hostctl/starts/chat.cleared")
