import pytest

from hostctl.agent.messages.discover import DiscoveredProcess, DiscoveredUnit, Discovery
from hostctl.errors import HostctlError
from hostctl.inventory.model.fleet import Host
from hostctl.inventory.model.host_settings import Connection
from hostctl.onboard.adopt.difference import compare, is_edited_since_start
from hostctl.onboard.adopt.entry import draft_from_unit
from hostctl.onboard.discovery import read_units
from hostctl.onboard.entries.devices import HostCards
from hostctl.onboard.entries.preview import preview_fleet
from hostctl.onboard.parsers.imported import ImportContext
from tests.unit.onboard.reading import TWO_CARDS

HOST = Host(name="box", connection=Connection(address="box"), gpus=TWO_CARDS)
LLAMA = "/opt/llama-server -m /srv/m.gguf --port 9"


def adopted(lines, running=None, files=None, listening=()):
    files = files or {}
    context = ImportContext(files.get, {}, "/", files.__contains__)
    texts = {"chat.service": f"[Service]\n{lines}\n"}
    facts = DiscoveredUnit(name="chat", running=bool(running), boots=True, home="/home/llm", texts=texts)
    processes = ()
    if running:
        processes = (DiscoveredProcess(pid=1, unit="chat.service", argv=tuple(running.split()), listening=listening),)
    (unit,) = read_units(Discovery(hostname="box", root=True, units=(facts,), processes=processes), context)
    return unit, *draft_from_unit(unit, HOST, context, HostCards(TWO_CARDS), as_command=False)


def changes(lines):
    _, found, draft = adopted(lines)
    fleet = preview_fleet(draft, HOST)
    return [line.sign + line.text for line in compare(found, fleet, fleet.service("chat")) if line.sign != " "]


def test_only_what_differs_is_marked_and_a_spelling_is_no_difference():
    assert changes(f"User=llm\nNice=3\nExecStart={LLAMA} -dev CUDA1 --ctx-size=8 --api-key s3cret") == [
        "--dev CUDA1",
        "---api-key ********",
        "+--alias m.gguf",
        "+--host 127.0.0.1",
        "+--device CUDA0",
        "+--metrics",
        "+LLAMA_API_KEY=********",
    ]


@pytest.mark.parametrize("command", ["/usr/bin/ollama serve", "/opt/comfy/run --listen"])
def test_another_program_runs_just_as_before(command):
    assert changes(f"Environment=A=b\nExecStart={command}") == []


def test_what_the_text_leaves_open_is_read_off_the_process():
    _, _, draft = adopted(f"ExecStart=/bin/sh -c '{LLAMA} -t $(nproc)'", running=f"{LLAMA} -t 16")
    assert draft.service["args"] == {"t": 16}


def test_a_port_that_the_text_does_not_state_is_the_one_that_it_listens_on():
    command = "/opt/llama-server -m /srv/m.gguf"
    _, _, draft = adopted(f"ExecStart={command}", running=command, listening=[(9931, "0.0.0.0"), (9931, "::")])
    assert (draft.service["port"], draft.service["listen"]) == (9931, "0.0.0.0")
    assert not any("states no port" in warning for warning in draft.warnings)


def test_a_unit_that_was_edited_since_its_start_is_noticed():
    unit, found, _ = adopted(f"ExecStart={LLAMA} -c 2", running=f"{LLAMA} -c 1")
    assert (is_edited_since_start(found, unit.running), is_edited_since_start(found, found)) == (True, False)


def test_a_model_from_the_hub_is_used_where_it_was_downloaded():
    folder = "/home/llm/.cache/huggingface/hub/models--org--m"
    files = {f"{folder}/refs/main": "abc\n", f"{folder}/snapshots/abc": None}
    _, _, draft = adopted("User=llm\nExecStart=/opt/bin/vllm serve org/m", files=files)
    assert (draft.model, draft.service["served_name"]) == ({"path": f"{folder}/snapshots/abc"}, "org/m")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (f"ExecStart=/bin/sh -c '{LLAMA} -t $(nproc)'", "is unknown"),
        (f"ExecStart=/bin/sh -c '{LLAMA} & {LLAMA}0'", "several engines"),
        ("ExecStart=/opt/conda run -n llm vllm serve org/m", "where vllm is"),
        ("ExecStart=/usr/bin/docker compose up", "runs Compose"),
        ("Type=oneshot\nExecStart=/usr/bin/docker start llm", "in the foreground"),
    ],
)
def test_what_would_be_a_guess_is_refused(lines, cause):
    with pytest.raises(HostctlError, match=cause):
        adopted(lines)
