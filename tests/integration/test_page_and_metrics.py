"""The gateway's page in headless Chromium, and its metrics in Prometheus. Screenshots are left in the test's folder."""

import json
import re
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.lab.gateway import GATEWAY, KEY, RUNTIMES, answer, install_light_server, light_service, openai_client
from tests.lab.project import HOLD, llama_service
from tests.lab.scenes import hurry_until
from tests.lab.waiting import wait_until

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".venv/prometheus"
RULES = ROOT / "docs/alerts.yml"
# The kernel keeps 15 characters of a program's name.
MARKUP = "<img src=x>"


def fetch(url):
    request = urllib.request.Request(url, headers={"x-api-key": KEY})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as reply:
        return reply.read().decode()


def browse(host, folder, *options):
    """Return the page as Chromium has it, and what its console said."""
    isolated = [
        "--no-sandbox",
        "--no-proxy-server",
        "--disable-background-networking",
        f"--user-data-dir={folder}/user",
    ]
    url = f"http://owner:{KEY}@{host.address}:4000/"
    command = ["chromium-headless-shell", *isolated, "--enable-logging=stderr", "--dump-dom", *options, url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    return done.stdout, [line for line in done.stderr.splitlines() if ":CONSOLE" in line]


@contextmanager
def prometheus(hosts, folder):
    """Give a function that returns a query's values by the named label."""
    targets = [{"targets": [f"{host.address}:4000" for host in hosts]}]
    job = {"job_name": "hostctl", "authorization": {"credentials": KEY}, "static_configs": targets}
    config = {"global": {"scrape_interval": "2s"}, "rule_files": [str(RULES)], "scrape_configs": [job]}
    config["global"]["evaluation_interval"] = "1s"
    (folder / "prometheus.yml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def query(expression, label):
        with suppress(OSError):
            reply = json.loads(fetch(f"http://{address}/api/v1/query?{urlencode({'query': expression})}"))
            return {each["metric"][label]: float(each["value"][1]) for each in reply["data"]["result"]}
        return {}

    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with subprocess.Popen([TOOLS / "prometheus", *options, "--log.level=warn"], cwd=folder) as server:
        try:
            yield query
        finally:
            server.terminate()


@pytest.mark.exhaustive
def test_the_fleet_in_a_browser_and_in_prometheus(lab, project, tmp_path):
    subprocess.run([ROOT / "tests/setup.sh", "page"], check=True)
    near, far = lab.boot("dankserver", "donherm")
    install_light_server(near)
    services = {
        "chat": llama_service(8000, ["rtx3090"], aliases=["default"]),
        "embed": light_service("embed", 8001, gpu_mib=6000, start="boot"),
        "coder": light_service("coder", 8002, gpu_mib=9000),
    }
    # The second host has only a gateway, and its cards are AMD's.
    project.inventory({near: services, far: {}}, hostctl_runtimes=RUNTIMES, hostctl_gateway=GATEWAY)
    project.hostctl("deploy")
    near.run("systemctl stop coder")
    near.run(f"systemd-run --unit=training {HOLD} 3000")
    far.run(f"cp {HOLD} '/srv/{MARKUP}'; setsid '/srv/{MARKUP}' 2000 >/dev/null 2>&1 </dev/null &")

    with prometheus([near, far], tmp_path) as query:
        usage = answer(openai_client(far), "default", max_tokens=16, extra_body={"ignore_eos": True}).usage
        list(answer(openai_client(near), "chat", stream=True, max_tokens=1))
        check_metrics(near, far, query, usage)
        check_page(near, tmp_path)
        assert near.unit("coder")["ActiveState"] != "active"

        near.run("systemctl stop embed")
        far.run("systemctl stop hostctl-gateway.socket hostctl-gateway")
        expected = {"HostctlServiceDown", "HostctlGatewayDown"}
        hurry_until(near, lambda: set(query("ALERTS", "alertname")) == expected, "the alerts")
    page, _ = browse(near, tmp_path, "--window-size=1100,700", f"--screenshot={tmp_path}/trouble.png")
    assert f"Unreachable: its gateway at http://{far.address}:4000 does not answer" in page
    assert 'class="state down"' in page


def check_metrics(near, far, query, usage):
    holders = "hostctl_gpu_holder_memory_bytes"
    hurry_until(near, lambda: query(holders, "unit").get("training.service") == 3000 << 20, "a snapshot")
    hurry_until(far, lambda: query(f'{holders}{{host="{far.name}"}}', "unit"), "a snapshot of the second host")
    assert query(holders, "unit")["embed.service"] == 6000 << 20
    assert query("hostctl_service_up", "service") == {"chat": 1, "embed": 1, "coder": 1}
    assert query("hostctl_service_load_seconds", "service")["chat"] > 0
    for name in ("memory_used_bytes", "utilization_ratio", "temperature_celsius", "power_watts"):
        assert set(query(f"hostctl_gpu_{name}", "host")) == {near.name, far.name}, name
    wait_until(lambda: query("hostctl_time_to_first_token_seconds_count", "key") == {"webui": 1})
    assert query("hostctl_tokens_total", "kind")["completion"] == usage.completion_tokens + 1
    assert query("sum by (code) (hostctl_requests_total)", "code") == {"200": 2}
    metrics = fetch(f"http://{near.address}:4000/metrics")
    subprocess.run([TOOLS / "promtool", "check", "metrics"], input=metrics, text=True, check=True)
    subprocess.run([TOOLS / "promtool", "check", "rules", RULES], check=True)
    assert set(re.findall(r"hostctl_\w+", RULES.read_text())) <= set(re.findall(r"hostctl_\w+", metrics))


def check_page(near, folder):
    # The browser's clock is run past one renewal of the page.
    later = "--virtual-time-budget=7000"
    page, console = browse(near, folder, later, "--window-size=1100,700", f"--screenshot={folder}/desktop-light.png")
    (folder / "page.html").write_text(page)
    assert console == []
    assert '<p id="offline" role="alert"></p>' in page
    assert '<body class="">' in page, "the page did not renew itself"
    for text in ("training.service 2.9 GiB", "tokens/s", 'class="state idle"', "&lt;img src=x&gt;", "Last events"):
        assert text in page
    assert "<img" not in page
    dark = "--blink-settings=preferredColorScheme=0"
    browse(near, folder, dark, "--window-size=375,1200", f"--screenshot={folder}/phone-dark.png")
