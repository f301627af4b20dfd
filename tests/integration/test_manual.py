"""The manual's own commands, as it prints them, on the lab."""

import re
import shlex

from tests.lab.project import LLAMA_SERVER, MODEL
from tests.lab.system import REPOSITORY


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (REPOSITORY / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)


def footprint(host):
    return host.output("find /etc/systemd /usr/local /var/lib /opt -xdev -not -type d | sort; getent passwd")


def test_getting_started_works_and_all_of_it_can_be_removed(host, project):
    host.run(f"mkdir -p /opt/llama/bin /srv/models; ln -s {LLAMA_SERVER} /opt/llama/bin; ln -s {MODEL} /srv/models")
    before = footprint(host)
    (project.folder / "ansible.cfg").unlink()
    project.write("inventory/hosts.yml", blocks("guides/first-service.md", "yaml")[0])
    project.write("inventory/host_vars/dankserver.yml", host.connection)
    commands = [
        shlex.split(line, comments=True)
        for block in blocks("guides/first-service.md", "sh")
        for line in block.splitlines()
    ]

    printed = []
    for words in commands:
        confirmation = ["--yes"] if "switch" in words else []
        printed.append(project.run(*words, *confirmation).stdout)

    assert all(printed)
    assert host.output("ps -C llama-server -o args=").endswith("--ctx-size 8192")
    assert "Paris" in host.ask(8000)
    host.run(f"set -e\n{blocks('reference/hosts.md', 'sh')[0]}")
    assert footprint(host) == before
    assert host.ask(8000) is None
