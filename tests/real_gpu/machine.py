"""This machine as a host of hostctl's, with a real llama.cpp on its own card. All that is deployed is retired again.

HOSTCTL_TEST_LLAMA is a CUDA or HIP llama-server that any user can run; the default is the one on the PATH.
HOSTCTL_TEST_GPU, a PCI address, picks the card. The models take 25 GB in HOSTCTL_TEST_FOLDER while the tests run.

It needs systemd, sudo without a password, nvidia-smi or ROCm, and an idle card of 16 GiB or more. The default is the
largest card, and the default folder is /srv. It refuses a machine on which hostctl manages other services. hostctl's
agent, user and events stay afterwards. The limits on `fit` hold for an H100, and a smaller card will probably hold
less than is predicted.
"""

import getpass
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

from tests.lab.project import Project
from tests.lab.system import as_root, run
from tests.lab.waiting import wait_until
from tests.real_gpu.models import MODELS, write_model

PORT = 18471
PREFIX = "gpu-test-"
COMMITTED = Path("/var/lib/hostctl/committed.json")


class Machine:
    def __init__(self, project, card, folder):
        self.project = project
        self.card = card
        self.folder = folder
        self.server = os.environ.get("HOSTCTL_TEST_LLAMA") or shutil.which("llama-server")
        assert self.server, "set HOSTCTL_TEST_LLAMA to a llama-server that was built for this card"
        self.runtimes = {"llama": {"engine": "llamacpp", "path": self.server, "version": _version(self.server)}}
        self.names = set()
        connection = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
        project.write("ansible.cfg", "[defaults]\ninventory = inventory\n")
        project.write("inventory/hosts.yml", {"gpu_hosts": {"hosts": {"here": connection}}})

    def model(self, name):
        path = self.folder / f"{name}.gguf"
        if not path.exists():
            write_model(path, MODELS[name])
            path.chmod(0o644)
        return path

    def declare(self, **services):
        """Write the inventory. Each service is named PREFIX + its key, and those declared earlier are retired."""
        self.names |= services.keys()
        entries = {PREFIX + name: {"state": "retired"} for name in self.names}
        for name, keys in services.items():
            entries[PREFIX + name] = {"state": "enabled", "runtime": "llama", "gpus": ["card"], "port": PORT} | keys
        gpu = {"vendor": self.card["vendor"], "pci": self.card["pci"], "memory": f"{self.card['memory_total_mib']} MiB"}
        variables = {
            "hostctl_gpus": {"card": gpu},
            "hostctl_runtimes": self.runtimes,
            "hostctl_models": {keys["model"]: {"path": str(self.model(keys["model"]))} for keys in services.values()},
            "hostctl_services": entries,
        }
        self.project.write("inventory/host_vars/here.yml", json.loads(json.dumps(variables)))

    def hostctl(self, *arguments, expect=0):
        done = self.project.hostctl(*arguments, expect=expect)
        print(f"$ hostctl {' '.join(arguments)}\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr

    def deploy(self, **services):
        self.declare(**services)
        return self.hostctl("deploy", "--yes")

    def fit(self, name):
        return self.project.json("fit", PREFIX + name, "--offline")

    def status(self):
        return self.project.json("status", expect=None)["hosts"][0]

    def service(self, name):
        return next(service for service in self.status()["services"] if service["name"] == PREFIX + name)

    def held_mib(self, name):
        """What the driver says that the service's processes hold."""
        holders = self.status()["gpus"][0]["holders"]
        return sum(holder["memory_mib"] for holder in holders if holder["unit"] == f"{PREFIX}{name}.service")

    def allocator(self, free_mib):
        """Return a command that takes all of the card but about this much."""
        script = Path(__file__).with_name("allocate.py")
        return [sys.executable, str(script), self.card["vendor"], self.card["pci"], f"-{free_mib}"]

    @contextmanager
    def leaving_free(self, mib):
        """Has a process of no service take all of the card but about this much."""
        with subprocess.Popen(self.allocator(mib), stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout.readline() == "allocated\n"
                yield
            finally:
                process.kill()

    @contextmanager
    def lending(self, free_mib):
        """Lend the card to a command that takes all of it but about this much, and end that with Ctrl-C."""
        with self.project.start("free-gpu", "here:card", "--yes", "--", *self.allocator(free_mib)) as loan:
            try:
                printed = ""
                while not printed.endswith("allocated\n"):
                    line = loan.stdout.readline()
                    assert line, printed
                    printed += line
                yield
            finally:
                loan.send_signal(signal.SIGINT)
                print(printed + loan.communicate(timeout=300)[0])
        assert loan.returncode == 128 + signal.SIGINT


@contextmanager
def this_machine():
    """Gives None if there is no GPU."""
    with tempfile.TemporaryDirectory() as home:
        project = Project(home)
        project.write("ansible.cfg", "")
        chosen = os.environ.get("HOSTCTL_TEST_GPU")
        cards = project.json("status", f"localhost:{chosen}" if chosen else "localhost")["hosts"][0]["gpus"]
        if not cards:
            yield None
            return
        card = max(cards, key=lambda each: each["memory_total_mib"])
        assert card["state"] == "free", f"{card['pci']} is in use or held. See `hostctl status`."
        if COMMITTED.exists():
            others = [name for name in json.loads(COMMITTED.read_text())["services"] if not name.startswith(PREFIX)]
            assert not others, "hostctl manages services on this machine, and the tests would change its agent"
        parent = os.environ.get("HOSTCTL_TEST_FOLDER", "/srv")
        folder = Path(parent, f"hostctl-{PREFIX}{os.getpid()}")
        machine = Machine(project, card, folder)
        run(*as_root("install", "--directory", "--mode=755", f"--owner={getpass.getuser()}", folder))
        try:
            yield machine
        finally:
            try:
                machine.deploy()
            finally:
                run(*as_root("rm", "--recursive", folder))


def complete(port=PORT, prompt="One", tokens=1, key=None):
    """Return llama-server's own timings, or None if it does not answer."""
    body = json.dumps({"prompt": prompt, "n_predict": tokens, "ignore_eos": True, "cache_prompt": False}).encode()
    headers = {"Content-Type": "application/json"}
    if key:
        headers["Authorization"] = f"Bearer {key}"
    request = urllib.request.Request(f"http://127.0.0.1:{port}/completion", body, headers)
    with suppress(OSError), urllib.request.urlopen(request, timeout=120) as reply:
        return json.load(reply)["timings"]
    return None


def longest_gap_s(act):
    """Return the longest time without a token that a client sees, who asks for one again and again during `act`."""
    answers = []
    is_over = threading.Event()

    def keep_asking():
        while not is_over.wait(0.02):
            if complete():
                answers.append(time.monotonic())

    client = threading.Thread(target=keep_asking)
    client.start()
    try:
        wait_until(lambda: answers, what="a first answer")
        act()
        count = len(answers)
        wait_until(lambda: len(answers) > count + 1, 300, "the answers to resume")
    finally:
        is_over.set()
        client.join()
    return max(later - earlier for earlier, later in pairwise(answers))


def _version(server):
    """It prints `version: 9222 (commit)`, or `version: 1.0.0 (build ...)`."""
    printed = subprocess.run([server, "--version"], text=True, capture_output=True, check=True)
    return re.search(r"^version: (\S+)", printed.stdout + printed.stderr, re.MULTILINE)[1]
