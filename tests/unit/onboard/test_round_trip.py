"""A service that is rendered to a unit and imported again is the same service."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.messages.service import Ownership, ServiceRecord, State
from hostctl.agent.state.secrets import environment_file
from hostctl.deploy.plan.manifest import build_manifest
from hostctl.deploy.units.render import UnitRenderer
from hostctl.deploy.units.templates import Templates
from hostctl.engines.launch import build_launch, secret_variables
from hostctl.inventory.model.fleet import Fleet, Gpu, Host, Model, Runtime, Service
from hostctl.inventory.model.host_settings import Connection
from hostctl.inventory.model.values import Secret
from hostctl.onboard.entries.devices import HostCards
from hostctl.onboard.entries.preview import preview_fleet
from hostctl.onboard.entries.service import draft_entry
from hostctl.onboard.parsers.imported import ImportContext
from hostctl.onboard.parsers.source import import_text

CARD = Gpu(name="card", vendor="nvidia", pci="0000:01:00.0")
HOST = Host(name="box", connection=Connection(address="box"), gpus={"card": CARD})
PROGRAMS = {"llamacpp": "/opt/llama/llama-server", "vllm": "/opt/v/bin/vllm", "sglang": "/opt/s/bin/python"}
AWKWARD = st.text(st.sampled_from([*"ab1 \t\n'\"\\$%#;{}=é\u201c\u2013"]), max_size=8).map(lambda text: f"x{text}")
VALUES = AWKWARD | st.integers(-5, 10**6) | st.sampled_from([True, 0.5, "1.10", "on", "", ["a", "b"], {"k": [1]}])


@st.composite
def services(draw):
    engine = draw(st.sampled_from(sorted(PROGRAMS)))
    directives = st.sampled_from([{}, {"Service": {"Nice": ("5",)}}, {"Unit": {"After": ("a.mount", "b.mount")}}])
    return Service(
        name="chat",
        host="box",
        state=State.DISABLED,
        runtime=Runtime(engine=engine, path=PROGRAMS[engine]),
        model=Model(name="m", path=draw(st.sampled_from(["/srv/m.gguf", "/srv/my 100% $model/m.gguf"]))),
        gpus=draw(st.sampled_from([(), (CARD,)])),
        port=draw(st.integers(1, 65535)),
        listen=draw(st.sampled_from(["127.0.0.1", "0.0.0.0", "::"])),
        served_name=draw(st.sampled_from([None, "my model"])),
        user=draw(st.sampled_from([None, "llm", "root"])),
        args=draw(st.dictionaries(st.sampled_from(["seed", "chat-template", "x", "new_flag"]), VALUES, max_size=3)),
        env=draw(st.dictionaries(st.sampled_from(["A", "B_2"]), AWKWARD, max_size=2)),
        secret_env=draw(st.dictionaries(st.just("HF_TOKEN"), AWKWARD.map(lambda text: Secret(f"secret{text}")))),
        api_key=draw(st.sampled_from([None, Secret('k"e$y-123')])),
        unit=draw(directives),
    )


@given(services())
def test_a_rendered_unit_imports_as_the_same_service(service):
    fleet = Fleet(hosts={"box": replace(HOST, services={"chat": service})})
    secrets = {name: secret.reveal() for name, secret in secret_variables(fleet, service).items()}
    record = ServiceRecord(
        **vars(build_manifest(fleet, service)), ownership=Ownership.MANAGED, secrets="folder" if secrets else None
    )
    text = UnitRenderer(Templates(None), "/usr/bin/python3", ()).with_unit_text(service, record).unit_text
    context = ImportContext(lambda path: environment_file(secrets) if path.endswith("/folder/env") else None)

    (found,) = import_text(text, context, "/here/chat.service").services
    draft = draft_entry(found, "chat", context, HostCards(HOST.gpus))

    imported = preview_fleet(draft, HOST)
    assert build_launch(imported, imported.service("chat")) == build_launch(fleet, service)
    assert {reference.value for reference in draft.references} == set(secrets.values())
    assert not draft.guesses
