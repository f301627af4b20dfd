"""What the health check costs an idle host."""

from hostctl.agent.state.monitor_units import ROUND_S
from tests.benchmarks.harness import Figure, lab_and_project
from tests.lab.project import llama_service

ROUNDS = 20
# It prints the seconds of CPU that systemd has used, with all the children that it has waited for.
SYSTEMD_CPU = "awk -v tick=$(getconf CLK_TCK) '{print ($14 + $15 + $16 + $17) / tick}' /proc/1/stat"


def measure():
    with lab_and_project() as (lab, project):
        host = lab.host("dankserver")
        services = {f"chat{port}": llama_service(port, ["rtx3090"], memory="1 GiB") for port in (8000, 8001)}
        project.inventory({host: services})
        project.hostctl("deploy")
        host.run("systemctl stop hostctl-monitor.timer")
        rounds = f"for each in $(seq {ROUNDS}); do systemctl start hostctl-monitor; done"
        before, after = map(float, host.output(f"set -e; {SYSTEMD_CPU}; {rounds}; {SYSTEMD_CPU}").split())

    round_s = (after - before) / ROUNDS
    detail = f"{round_s * 1000:.0f} ms every {ROUND_S} s, with two services"
    yield Figure("the health check, of one core", round_s / ROUND_S * 100, "%", at_most=1, detail=detail)
