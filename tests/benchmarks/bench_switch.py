"""How long a polling client goes unanswered in a switch, against a bare stop and start of plain units.

Also how much longer the command takes than that downtime.
"""

import statistics
import time
from itertools import pairwise

from tests.benchmarks.harness import Figure, lab_and_project
from tests.lab.project import llama_service
from tests.lab.scenes import HAND_WRITTEN
from tests.lab.waiting import wait_until

RUNS = 7
# Prints the time of each real completion.
CLIENT = """
import http.client, time
while True:
    try:
        connection = http.client.HTTPConnection("127.0.0.1", 8000)
        connection.request("POST", "/v1/completions", '{"prompt": "a", "max_tokens": 1}')
        if connection.getresponse().status == 200:
            print(time.monotonic(), flush=True)
        connection.close()
    except (OSError, http.client.HTTPException):
        pass
    time.sleep(0.02)
"""


def measure():
    with lab_and_project() as (lab, project):
        ours, bare = lab.boot("ours", "bare", hardware="dankserver")
        project.inventory(
            {ours: {"s0": llama_service(8000, ["rtx3090"]), "s1": {"state": "disabled", "extends": "s0"}}}
        )
        project.hostctl("deploy")
        for name in ("s0", "s1"):
            bare.write(f"/etc/systemd/system/{name}.service", HAND_WRITTEN)
        bare.run("systemctl start s0")
        samples = {ours: [], bare: []}

        def switch(service):
            project.hostctl("switch", service, "--yes")

        for run in range(RUNS):
            old, new = f"s{run % 2}", f"s{1 - run % 2}"
            samples[ours].append(longest_gap(ours, switch, new))
            samples[bare].append(longest_gap(bare, bare.run, f"systemctl stop {old}; systemctl start {new}"))
        with_hostctl, without = (statistics.median(samples[host]) for host in (ours, bare))
        detail = f"hostctl switch {with_hostctl:.2f} s, systemctl {without:.2f} s"
        yield Figure("downtime beyond a bare stop and start", with_hostctl - without, "s", at_most=0.5, detail=detail)
        yield beyond_downtime(project, running=new)


def beyond_downtime(project, running):
    """No client polls here: on the lab's shared cores, the server's work for it would slow the controller."""
    command_s, downtime_s = [], []
    for _ in range(RUNS):
        running = "s0" if running == "s1" else "s1"
        began = time.perf_counter()
        project.hostctl("switch", running, "--yes")
        command_s.append(time.perf_counter() - began)
        downtime_s.append(project.json("history", running)["events"][-1]["downtime_s"])
    beyond = statistics.median(whole - down for whole, down in zip(command_s, downtime_s, strict=True))
    detail = f"the command {statistics.median(command_s):.2f} s"
    return Figure("a switch's time beyond its downtime", beyond, "s", at_most=1, detail=detail)


def longest_gap(host, act, *arguments):
    def answers():
        return [float(line) for line in host.output("cat /srv/answers", check=False).split()]

    host.write("/srv/client.py", CLIENT)
    host.run("systemd-run -u client -p StandardOutput=truncate:/srv/answers python3 /srv/client.py")
    wait_until(lambda: len(answers()) > 2)
    act(*arguments)
    count = len(answers())
    wait_until(lambda: len(answers()) > count + 2)
    times = answers()
    host.run("systemctl stop client; rm /srv/answers")
    return max(later - earlier for earlier, later in pairwise(times))
