"""The guides, followed on the lab. Their files, commands and output are taken from the pages."""

import pytest

from tests.integration.guides import Reader, blocks, is_printed
from tests.integration.homelab import unit
from tests.integration.test_healing import URL, start_receiver
from tests.integration.test_move_in import LLAMA_SWAP
from tests.lab.project import HOLD, LLAMA_SERVER, MODEL
from tests.lab.scenes import hurry_until
from tests.lab.sources import ENDPOINT, FORK, Sources
from tests.lab.waiting import wait_until

# A stand-in for Aider, which sends the request that its documentation describes.
AIDER = """\
aider() {
    curl -sf "$OPENAI_API_BASE/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY" \
        --json '{"model": "'"${2#openai/}"'", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}'
}
"""
NVIDIA_SMI = '#!/bin/sh\necho "$(id -un) $*" >/run/nvidia-smi-call\n'
TRAINING = f"import subprocess\nsubprocess.run(['{HOLD}', '23000', '--', 'echo', 'epoch 1 of 1'], check=True)\n"


def furnish(host):
    """Gives a host the program and the model that the guides start from."""
    host.run(f"mkdir -p /opt/llama/bin /srv/models; ln -s {LLAMA_SERVER} /opt/llama/bin; ln -s {MODEL} /srv/models")


@pytest.fixture
def reader_of(project, tmp_path_factory):
    """Makes the reader of some hosts. Output that differs from a guide's fails the test at its end, all at once."""
    readers = []

    def make(*hosts):
        for host in hosts:
            furnish(host)
        readers.append(Reader(project, tmp_path_factory.mktemp("home"), *hosts))
        return readers[-1]

    yield make
    misprints = [misprint for reader in readers for misprint in reader.misprints]
    assert not misprints, "\n".join(misprints)


def footprint(host):
    return host.output("find /etc/systemd /usr/local /var/lib /opt -xdev -not -type d | sort; getent passwd")


def test_a_first_service_lends_its_card_and_all_of_it_can_be_removed(host, reader_of):
    reader = reader_of(host)
    host.write("/home/ops/train.py", TRAINING)
    before = footprint(host)

    reader.follow("first-service")
    reader.follow("lend-a-card")

    assert host.output("ps -C llama-server -o args=").endswith("--ctx-size 4096")
    assert "Paris" in host.ask(8000)
    host.run(f"set -e\n{blocks('reference/hosts.md', 'sh')[0]}")
    assert footprint(host) == before
    assert host.ask(8000) is None


def test_one_address(host, reader_of):
    reader = reader_of(host)
    reader.prelude += AIDER
    reader.follow("first-service")

    reader.follow("one-address")

    assert host.output("curl -s -o /dev/null -w '%{http_code}' 127.0.0.1:4000/v1/models") == "401"


def test_bring_your_homelab(host, reader_of):
    reader = reader_of(host)

    def start_by_hand():
        host.run("systemctl enable --now chat")
        wait_until(lambda: host.ask(8000))

    reader.follow("bring-your-homelab", before={"hostctl init dankserver": start_by_hand})

    assert host.unit("chat")["FragmentPath"].startswith("/usr/local/")
    assert "Paris" in host.ask(8000)


@pytest.mark.exhaustive
def test_a_model_is_tried_and_then_tidied_away(host, project, reader_of):
    reader = reader_of(host)
    Sources(host).model("example/tiny-GGUF", f"cp {MODEL} tiny-Q8_0.gguf")
    reader.follow("first-service")
    project.write("inventory/group_vars/all.yml", {"hostctl_hf_endpoint": ENDPOINT})

    reader.follow("try-a-model")
    reader.follow("tidy-the-disk")

    assert not host.output("find / -xdev -name 'models--example--*' -not -path '*/.locks/*'")
    assert "Paris" in host.ask(8000)


@pytest.mark.exhaustive
def test_upgrade_and_undo(lab, reader_of):
    host = lab.host("dankserver", variant="full")
    other = lab.host("donherm")
    reader = reader_of(host, other)
    Sources(host).fork()
    host.run("ln -s /bin/true /usr/local/bin/nvcc")
    host.run(f"git -C {FORK} tag b9222 v1", root=False)
    host.run(f"git config --system url.{FORK}.insteadOf https://github.com/ggml-org/llama.cpp")
    host.run("git config --system safe.directory '*'")
    reader.follow("first-service")

    reader.follow("upgrade-and-undo")

    assert "Paris" in other.ask(8000)
    assert host.ask(8000) is None


@pytest.mark.exhaustive
def test_customise(host, reader_of):
    reader = reader_of(host)
    host.write("/usr/bin/nvidia-smi", NVIDIA_SMI, mode="755")
    reader.follow("first-service")

    reader.follow("customise")

    assert host.output("cat /run/nvidia-smi-call") == "root --power-limit=280"
    assert host.unit("chat")["Nice"] == "5"


@pytest.mark.exhaustive
def test_outages(host, reader_of):
    reader = reader_of(host)
    start_receiver(host)
    reader.follow("first-service")

    def await_message():
        hurry_until(host, lambda: host.output("cat /srv/received"), "the message")

    check = "hostctl status --check"
    reader.follow("outages", {check: await_message}, failing=[check], replace={"https://ntfy.example/homelab": URL})

    assert is_printed(blocks("guides/outages.md", "text")[0], host.output("cat /srv/received"))
    hurry_until(host, lambda: host.ask(8000), "the service to come back")


@pytest.mark.exhaustive
def test_from_llama_swap(host, reader_of):
    reader = reader_of(host)
    host.write("/usr/local/bin/llama-swap", LLAMA_SWAP, mode="755")
    command = "/usr/local/bin/llama-swap --config /etc/llama-swap.yaml --listen :9292"
    host.write("/etc/systemd/system/llama-swap.service", unit(command, "User=ops"))
    host.run("systemctl enable --now llama-swap")

    reader.follow("from-llama-swap")

    assert not host.succeeds("systemctl is-active llama-swap")


def test_output_may_differ_only_in_times_ids_and_sizes():
    printed = "chat: proved in 12.5 s\nholds 1.2 GiB\nat 2026-08-16 03:12, 0a1b2c3d\n"
    assert is_printed("chat: proved in 1 s\n...\nat 2027-01-01 10:00, ffffffff\n", printed)
    assert not is_printed("chat: failed in 12.5 s\n", printed)
    assert not is_printed("holds 1.2 GiB\n...\nchat: proved\n", printed)
    assert not is_printed("chat: proved in 12.5 s\nat 2026-08-16 03:12\n", printed)
