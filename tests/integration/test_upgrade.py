"""A fleet with a gateway, deployed by the second release, is upgraded with nothing restarted and nothing lost.

It installs that release, so it needs a clone with its whole history.
"""

import pytest

from tests.lab.format1.release import install_release
from tests.lab.gateway import GATEWAY, KEY, install_light_server, light_service
from tests.lab.project import llama_service

SECOND_RELEASE = "98c528dd8fec266688404a010636a92de23c7b4d"
HISTORY = "docs/wiki/history/dankserver.jsonl"
NOTE = "docs/wiki/chat on dankserver.md"
PROSE = "\nIt is good at French.\n"


def declare(project, host, context):
    services = {
        "chat": llama_service(8000, api_key="its-own-key", args={"ctx-size": context}),
        "lazy": light_service("lazy", 8001, gpu_mib=1000),
    }
    project.inventory({host: services}, hostctl_gateway=GATEWAY)


def ask(host, model):
    request = f"""--json '{{"model": "{model}", "messages": [{{"role": "user", "content": "Hi"}}], "max_tokens": 1}}'"""
    curl = f"curl -s -o /dev/null -w %{{http_code}} -H 'x-api-key: {KEY}' {request}"
    return host.output(f"{curl} 127.0.0.1:4000/v1/chat/completions", root=False)


@pytest.mark.exhaustive
def test_what_the_second_release_stored_can_be_used_and_rolled_back(host, project, tmp_path_factory):
    release = install_release(tmp_path_factory.mktemp("release") / "venv", SECOND_RELEASE) / "hostctl"
    install_light_server(host)
    for context in (256, 512):
        declare(project, host, context)
        project.run(release, "deploy", "--yes")
    project.write(NOTE, project.read(NOTE) + PROSE)
    started = host.unit("chat")["MainPID"]
    history = project.read(HISTORY)

    project.hostctl("deploy")

    assert "nothing to change" in project.hostctl("deploy").stdout
    assert host.unit("chat")["MainPID"] == started
    assert [ask(host, "chat"), ask(host, "lazy")] == ["200", "200"]
    project.hostctl("status", "--check")
    project.hostctl("wiki", "--check")
    assert project.read(HISTORY).startswith(history)
    assert project.read(NOTE).endswith(PROSE)

    project.hostctl("rollback", "chat", "--yes")

    assert host.output("ps -C llama-server -o args=").endswith("--ctx-size 256")
    assert ask(host, "chat") == "200"
