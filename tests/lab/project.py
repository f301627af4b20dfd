"""A user's own folder: an inventory of lab hosts, and hostctl and ansible-playbook run from it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

LLAMA_SERVER = "/opt/lab/bin/llama-server"
MODEL = "/opt/lab/models/small.gguf"
HOLD = "/opt/lab/bin/hold"
NOT_INHERITED = ("ANSIBLE_", "HOSTCTL_", "PYTHONDONTWRITEBYTECODE")
CATALOGUE = {
    "hostctl_runtimes": {
        "llama": {"engine": "llamacpp", "path": LLAMA_SERVER},
        "hold": {"engine": "command", "path": HOLD},
    },
    "hostctl_models": {"small": {"path": MODEL}},
}


def llama_service(port=8000, gpus=(), **keys):
    service = {"state": "enabled", "runtime": "llama", "model": "small", "port": port, "args": {"ctx-size": 512}}
    return service | ({"gpus": list(gpus)} if gpus else {}) | keys


def changes(recap):
    """Host -> how many tasks changed something, from what ansible-playbook printed."""
    return {host: int(count) for host, count in re.findall(r"^(\S+) +: ok=\d+ +changed=(\d+)", recap, re.MULTILINE)}


def hosts_file(hosts):
    return {"gpu_hosts": {"hosts": {host.name: host.connection for host in hosts}}}


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.programs = Path(sys.executable).parent
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(NOT_INHERITED)}
        self.env = inherited | {
            "PATH": f"{self.programs}{os.pathsep}{os.environ['PATH']}",
            "XDG_CACHE_HOME": str(self.folder / ".cache"),
            "XDG_STATE_HOME": str(self.folder / ".state"),
            "NO_COLOR": "1",
            "COLUMNS": "1000",  # No message is broken into lines, so a test can look for a phrase.
        }
        self.write("ansible.cfg", "[defaults]\ninventory = inventory\n")

    def write(self, path, content):
        """Writes text as it is, and anything else as YAML."""
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False))
        return file

    def read(self, path):
        return (self.folder / path).read_text()

    def inventory(self, services, **shared):
        """`services` is host -> its hostctl_services. `shared` goes into group_vars/all.yml, merged into CATALOGUE."""
        self.write("inventory/hosts.yml", hosts_file(services))
        merged = {key: entries | shared.get(key, {}) for key, entries in CATALOGUE.items()}
        self.write("inventory/group_vars/all.yml", shared | merged)
        for host, own in services.items():
            self.host_vars(host, own)

    def host_vars(self, host, services, **more):
        variables = {"hostctl_gpus": host.gpus, "hostctl_services": services} | more
        # Through JSON, so that an object used twice is written twice, not as a YAML alias.
        self.write(f"inventory/host_vars/{host.name}.yml", json.loads(json.dumps(variables)))

    def run(self, *command, expect=0, env=None, stdin="", timeout=300):
        """The CompletedProcess. The exit code must be `expect`, unless that is None."""
        options = {"cwd": self.folder, "env": self.env | (env or {}), "input": stdin, "timeout": timeout}
        done = subprocess.run(list(map(str, command)), text=True, capture_output=True, **options)
        assert expect in (None, done.returncode), f"{command} exited {done.returncode}\n{done.stdout}{done.stderr}"
        return done

    def hostctl(self, *arguments, **options):
        return self.run(self.programs / "hostctl", *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.hostctl(*arguments, "--json", **options).stdout)

    def playbook(self, *arguments, **options):
        return self.run(self.programs / "ansible-playbook", "homelab.hostctl.site", *arguments, **options)

    def start(self, *arguments):
        """hostctl in the background and in a process group of its own, for a test to interrupt."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        # A test run that was started in the background would pass on its own indifference to Ctrl-C.
        command = ["env", "--default-signal=INT", self.programs / "hostctl", *arguments]
        return subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, start_new_session=True, **pipes)
