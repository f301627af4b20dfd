"""One deploy by the bare playbook, and what it left on the host."""

import json

import pytest

from tests.lab.hardware import IGPU, R9700_A, R9700_B
from tests.lab.project import Project, changes, llama_service

HOSTILE = [
    "",
    " two  words ",
    '{"a": "b"}',
    "it's",
    "5%z %h %%",
    "$HOME ${HOME} $$ $(id) `id`",
    ";",
    "\\",
    "back\\nslash\\",
    "line\nbreak\r\ttab",
    "# not a comment",
    "naïve ☃ 日本",
    "-x=[Service]\nExecStartPre=/bin/false",
]
HOSTILE_ENVIRONMENT = {f"VALUE_{number}": value for number, value in enumerate(HOSTILE)}
KEY = "sk-never-shown-8c1f"
# Each is slow to become what it is proved by, so a deploy that did not wait would be caught.
SERVE = """
import http.server, sys, time
time.sleep(1)
class Handler(http.server.BaseHTTPRequestHandler):
    ready_at = time.monotonic() + float(sys.argv[2])
    def do_GET(self):
        self.send_response(200 if self.path == "/ready" and time.monotonic() > self.ready_at else 503)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def python(*arguments, **keys):
    return {"state": "enabled", "runtime": "python", "args": list(arguments), **keys}


SERVICES = {
    "chat": llama_service(8000, ["r9700-b"], env={"LAB_GPU_MIB": 9000}),
    "spare": {"state": "disabled", "extends": "chat", "port": 8001, "api_key": KEY},
    "old": {"state": "retired"},
    "by-health": python("-c", SERVE, "8002", "1", port=8002, health="/ready"),
    "by-port": python("-c", SERVE, "8003", "inf", port=8003),
    "by-process": python("-c", "import signal; signal.pause()", *HOSTILE, env=HOSTILE_ENVIRONMENT),
}
ENABLED = [name for name, service in SERVICES.items() if service["state"] == "enabled"]


@pytest.fixture(scope="module")
def host(module_lab):
    host = module_lab.host("donherm")
    host.simulate(order=[IGPU["pci"], R9700_B["pci"], R9700_A["pci"]])
    return host


@pytest.fixture(scope="module", autouse=True)
def project(host, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.inventory({host: SERVICES}, hostctl_runtimes={"python": {"engine": "command", "path": "/usr/bin/python3"}})
    assert changes(project.playbook().stdout)["donherm"] > 0
    return project


def received(host, service, part):
    """A process's `cmdline` or `environ`, as the kernel holds it."""
    read = f"open('/proc/{host.unit(service)['MainPID']}/{part}', 'rb').read().decode()"
    return json.loads(host.output("python3", stdin=f"import json; print(json.dumps({read}))")).split("\0")[:-1]


def test_each_enabled_service_answers_once_the_playbook_has_ended(host):
    status = "curl -s -o /dev/null -w '%{http_code}' 127.0.0.1"
    assert host.output(f"{status}:8002/ready") == "200"
    assert host.output(f"{status}:8003/ready") == "503"
    assert "Paris" in host.ask(8000)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("chat", ["loaded", "enabled", "active"]),
        ("spare", ["loaded", "disabled", "inactive"]),
        ("old", ["not-found", "", "inactive"]),
    ],
)
def test_each_state_has_its_unit(host, name, expected):
    unit = host.unit(name)
    assert [unit.get(key, "") for key in ("LoadState", "UnitFileState", "ActiveState")] == expected


def test_arguments_and_environment_arrive_exactly(host):
    assert received(host, "by-process", "cmdline")[3:] == HOSTILE
    environment = dict(entry.split("=", 1) for entry in received(host, "by-process", "environ"))
    assert {key: environment.get(key) for key in HOSTILE_ENVIRONMENT} == HOSTILE_ENVIRONMENT


def test_systemd_finds_nothing_to_say_about_any_unit(host):
    files = " ".join(host.unit(name)["FragmentPath"] for name in [*ENABLED, "spare"])
    verified = host.run(f"systemd-analyze verify --recursive-errors=no {files}")
    assert verified.stdout + verified.stderr == ""


def test_the_engine_is_unprivileged_and_holds_only_its_own_card(host):
    pid = int(host.unit("chat")["MainPID"])
    assert host.output(f"ps -o uid= -p {pid}") != "0"
    assert host.holders() == {R9700_A["pci"]: {}, R9700_B["pci"]: {pid: 9000}, IGPU["pci"]: {}}


def test_a_second_run_changes_nothing(host, project):
    def starts():
        return [host.unit(name)["InvocationID"] for name in ENABLED]

    before = starts()
    assert changes(project.playbook().stdout) == {"donherm": 0}
    assert starts() == before


def test_status_gives_wanted_against_actual(project):
    actual = {service["name"]: service["actual"] for service in project.json("status")["hosts"][0]["services"]}
    assert [actual[name] for name in ENABLED] == ["ready"] * len(ENABLED)
    assert actual["spare"] == "stopped"


def test_logs_prints_the_engines_own_lines(project):
    assert "listening on http://127.0.0.1:8000" in project.hostctl("logs", "chat").stdout


def test_show_prints_the_installed_command_and_no_secret(host, project):
    shown = project.hostctl("show", "spare", "--all").stdout
    unit = host.output("systemctl cat spare")
    assert next(line for line in unit.splitlines() if line.startswith("ExecStart=")) in shown
    assert "r9700-b" in shown
    assert KEY not in shown + unit


@pytest.mark.parametrize(("typed", "offered"), [("logs by-p", {"by-port", "by-process"}), ("deploy d", {"donherm"})])
def test_the_shell_completes_services_and_hosts(project, typed, offered):
    request = {"_HOSTCTL_COMPLETE": "bash_complete", "COMP_WORDS": f"hostctl {typed}", "COMP_CWORD": "2"}
    assert {line.removeprefix("plain,") for line in project.hostctl(env=request).stdout.split()} == offered
