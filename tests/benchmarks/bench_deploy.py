"""A deploy that changes nothing, on three hosts, against a conventional role and pyinfra. Ansible uses pipelining.

The role gathers facts, and then has a template, an enable and a health check for each service. pyinfra does the same
work. The hosts run the real llama-server.
"""

from functools import partial
from pathlib import Path

from tests.benchmarks.harness import lab_and_project, medians, ratio
from tests.lab import pythons
from tests.lab.lab import EXAMPLE_FLEET
from tests.lab.project import LLAMA_SERVER, MODEL, changes, llama_service

CONVENTIONAL = Path(__file__).parent / "conventional"
TARGETS = {1: 4, 10: 12}  # services a host -> times faster
SHARE_OF_PYINFRA = 0.6  # with one service a host
LLAMA_COMMAND = f"{LLAMA_SERVER} --model {MODEL} --ctx-size 512 --device none --port"


def measure():
    with lab_and_project() as (lab, project):
        hosts = lab.boot(*EXAMPLE_FLEET)
        for count in TARGETS:
            deploy(project, hosts, count, partial(llama_service, memory="1 GiB"), LLAMA_COMMAND)
            run_pyinfra(project)
            seconds = medians(baselines(project) | ours(project), runs=3)
            yield from ratios(seconds, count)
            if count == 1:
                yield ratio(
                    "hostctl deploy over pyinfra", seconds, "hostctl deploy", "pyinfra", at_most=SHARE_OF_PYINFRA
                )
                yield uncached_beside_pyinfra(project)


def uncached_beside_pyinfra(project):
    """An inventory that has been edited, or has a secret or a template, is read through Ansible."""

    def forget_the_inventory(name):
        for entry in project.folder.glob(".cache/hostctl/fleet-*"):
            entry.unlink()

    contenders = {"hostctl deploy": partial(project.hostctl, "deploy"), "pyinfra": partial(run_pyinfra, project)}
    seconds = medians(contenders, runs=3, before=forget_the_inventory, untimed=0)
    return ratio("the same with no cached inventory", seconds, "hostctl deploy", "pyinfra")


def deploy(project, hosts, count, service_of, command):
    """Deploys `service_of(port, gpus)`, and tells the baselines to run `command PORT` as many times."""
    project.env["ANSIBLE_PIPELINING"] = "true"
    # Connections stay open through the other contenders' turns, so that none pays for a login. pyinfra cannot do so.
    project.env["ANSIBLE_SSH_ARGS"] = "-C -o ControlMaster=auto -o ControlPersist=10m"
    shared = {"conventional_ports": list(range(9000, 9000 + count)), "conventional_command": command}
    services = {h: {f"chat-{n}": service_of(8000 + n, list(h.gpus)[:1]) for n in range(count)} for h in hosts}
    project.inventory(services, **shared)
    project.write("pyinfra_hosts.py", f"hosts = {[(host.address, pyinfra_login(host) | shared) for host in hosts]}")
    project.playbook(timeout=900)


def pyinfra_login(host):
    login = {"ssh_user": host.connection["ansible_user"], "ssh_key": host.connection["ansible_ssh_private_key_file"]}
    return login | {"ssh_known_hosts_file": "/dev/null", "ssh_strict_host_key_checking": "no", "_sudo": True}


def run_pyinfra(project):
    """With -y it makes no separate pass to predict the changes, which is its quickest way."""
    python = pythons.environment("pyinfra") / "bin/python"
    project.run(python, "-m", "pyinfra", "-y", "pyinfra_hosts.py", CONVENTIONAL / "pyinfra_deploy.py", timeout=900)


def baselines(project):
    """pyinfra must have run once. That the role then changes nothing shows that the two do the same work."""
    role = partial(project.run, "ansible-playbook", CONVENTIONAL / "site.yml", timeout=900)
    return {"a conventional role": partial(changing_nothing, role), "pyinfra": partial(run_pyinfra, project)}


def ours(project):
    return {
        "ansible-playbook": partial(changing_nothing, project.playbook),
        "hostctl deploy": partial(project.hostctl, "deploy"),
    }


def changing_nothing(playbook):
    assert set(changes(playbook().stdout).values()) == {0}


def ratios(seconds, count):
    for baseline, target in {"a conventional role": TARGETS[count], "pyinfra": None}.items():
        for name in ("ansible-playbook", "hostctl deploy"):
            title = f"{name} with {count} a host, faster than {baseline} by"
            yield ratio(title, seconds, baseline, name, at_least=target)
