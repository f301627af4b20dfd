"""A switch's downtime under two steady streaming clients, against that of an idle switch."""

import statistics

from tests.benchmarks.harness import Figure, lab_and_project
from tests.lab.project import llama_service
from tests.lab.traffic import steady_clients

RUNS = 3


def measure():
    with lab_and_project() as (lab, project):
        host = lab.host("dankserver")
        # The old model answers throughout the drain, so a short one changes no downtime.
        first = llama_service(8000, ["rtx3090"], drain_timeout=2)
        project.inventory({host: {"idle": first, "busy": {"state": "disabled", "extends": "idle"}}})
        project.hostctl("deploy")

        def downtime_s(service):
            project.hostctl("switch", service, "--yes")
            return project.json("history", service)["events"][-1]["downtime_s"]

        idle = []
        busy = []
        for _ in range(RUNS):
            idle.append(downtime_s("busy"))
            with steady_clients(host):
                busy.append(downtime_s("idle"))
        extra = statistics.median(busy) - statistics.median(idle)
        detail = f"under traffic {statistics.median(busy):.2f} s, idle {statistics.median(idle):.2f} s"
        yield Figure("downtime under traffic, beyond an idle switch's", extra, "s", at_most=5, detail=detail)
