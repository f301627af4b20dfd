"""One lab host, as a test sees it."""

import json
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import PurePosixPath

from tests.lab import assets, hardware
from tests.lab.machines import LABS, cgroup, privileged
from tests.lab.system import as_root, run
from tests.lab.waiting import wait_until

SSH_OPTIONS = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR -o IdentitiesOnly=yes"


@dataclass(frozen=True)
class Host:
    lab: int
    name: str
    address: str
    hardware: str

    @property
    def connection(self):
        """Its Ansible connection variables."""
        return {
            "ansible_host": self.address,
            "ansible_user": "ops",
            "ansible_ssh_private_key_file": str(assets.ssh_key()),
            "ansible_ssh_common_args": SSH_OPTIONS,
        }

    @property
    def gpus(self):
        """Its `hostctl_gpus`."""
        return hardware.DECLARED.get(self.hardware, {})

    def ssh_command(self):
        shared = ["ControlMaster=auto", "ControlPersist=60", f"ControlPath={assets.ssh_key().parent}/%h"]
        options = [f"-o{option}" for option in [*shared, "BatchMode=yes", "ConnectTimeout=10"]]
        return ["ssh", "-F/dev/null", f"-i{assets.ssh_key()}", *SSH_OPTIONS.split(), *options, f"ops@{self.address}"]

    def run(self, script, *, root=True, check=True, stdin="", timeout=120):
        """Runs shell text, as root or as `ops`, and gives the CompletedProcess."""
        remote = f"sudo sh -c {shlex.quote(script)}" if root else script
        done = subprocess.run(
            [*self.ssh_command(), remote], input=stdin, text=True, capture_output=True, timeout=timeout
        )
        assert not (check and done.returncode), (
            f"{self.name}: {script} exited {done.returncode}\n{done.stdout}{done.stderr}"
        )
        return done

    def output(self, script, **options):
        return self.run(script, **options).stdout.strip()

    def succeeds(self, script, **options):
        return self.run(script, check=False, **options).returncode == 0

    def enter(self, script):
        """Whether shell text succeeds at the host's console, which needs no sshd."""
        groups = (cgroup(self.lab) / self.name).rglob("init.scope/cgroup.procs")
        init = min(groups, key=lambda path: len(path.parts)).read_text().split()[0]
        command = as_root("nsenter", "--target", init, "--mount", "--pid", "--net", "--root", "/bin/sh", "-c", script)
        return subprocess.run(command, capture_output=True).returncode == 0

    def write(self, path, text, mode="644"):
        folder, file = shlex.quote(str(PurePosixPath(path).parent)), shlex.quote(str(path))
        self.run(f"mkdir -p {folder} && cat >{file} && chmod {mode} {file}", stdin=text)

    def unit(self, name):
        """Every property of a unit, as `systemctl show` gives them."""
        return dict(line.partition("=")[::2] for line in self.output(f"systemctl show {name}").splitlines())

    def ask(self, port, question="What is the capital of France?"):
        """A model's answer, or None if nothing answers on that port."""
        request = {"messages": [{"role": "user", "content": question}], "temperature": 0, "max_tokens": 10}
        curl = f"curl -sf -H 'Content-Type: application/json' -d @- http://127.0.0.1:{port}/v1/chat/completions"
        done = self.run(curl, root=False, check=False, stdin=json.dumps(request))
        return None if done.returncode else json.loads(done.stdout)["choices"][0]["message"]["content"]

    def simulate(self, **faults):
        """Switches faults of the simulated driver (see hardware.NO_FAULTS). They outlast a reboot."""
        assert faults.keys() <= hardware.NO_FAULTS.keys(), f"the faults are {list(hardware.NO_FAULTS)}"
        self.run(f"/opt/lab/bin/gpu-sim {shlex.quote(json.dumps(faults))}")

    def holders(self):
        """What the simulated driver knows to be true: PCI address -> PID -> MiB."""
        cards = json.loads(self.output("cat /run/gpu-sim/state.json", root=False))["cards"]
        return {card["pci"]: {client["pid"]: client["mib"] for client in card["clients"]} for card in cards}

    def hold(self, mib, options="", *, env="", root=False):
        """Starts a loose process that holds GPU memory, and gives its PID once it does."""
        pid = int(self.output(f"{env} setsid hold {mib} {options} </dev/null >/dev/null 2>&1 & echo $!", root=root))
        wait_until(lambda: any(pid in held for held in self.holders().values()), what=f"hold {mib} to get its memory")
        return pid

    def change_address(self, action, address):
        """Does `ip addr add` or `del` on its loopback, from outside, since a host may not change its own network."""
        number = self.address.rpartition(".")[2]
        run(*as_root("ip", "-netns", f"hlab{self.lab}-{number}", "addr", action, f"{address}/32", "dev", "lo"))

    def set_link(self, state):
        """Sets its port on the lab's bridge `down` or `up`, as if its cable were pulled or put back."""
        number = self.address.rpartition(".")[2]
        run(*as_root("ip", "link", "set", f"hlab{self.lab}-{number}", state))

    def boot_time(self):
        return self.output("systemctl show -P UserspaceTimestampMonotonic", root=False, check=False)

    def wait_for_boot(self, previous=""):
        """Until it takes logins. Its services may still be starting."""
        console = LABS / str(self.lab) / self.name / "console.log"
        wait_until(lambda: self.boot_time() not in ("", previous), 120, f"{self.name} to boot (see {console})")

    def reboot(self):
        previous = self.boot_time()
        self.run("systemctl reboot", check=False)
        self.wait_for_boot(previous)

    def power_off(self):
        """Kills every process at once. Writes that were not synced survive, unlike in a real power cut."""
        privileged("power_off", self.lab, self.name)

    def power_on(self):
        privileged("power_on", self.lab, self.name)
        self.wait_for_boot()

    def power_cut(self):
        self.power_off()
        self.power_on()
