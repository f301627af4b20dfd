"""The example fleet on lab hosts: python -m tests.lab.example FOLDER

Its variables are copied as they are, and the hosts get stand-ins at every path, package, image and repository that they
name. Its own addresses are left behind, so nothing can contact them.
"""

import shutil
import sys
from pathlib import Path

import yaml

from tests.lab import standins
from tests.lab.lab import EXAMPLE_FLEET, Lab
from tests.lab.project import MODEL, hosts_file
from tests.lab.sources import ENDPOINT, Sources
from tests.lab.system import REPOSITORY

API_KEY = "the-labs-key"
EXAMPLE = REPOSITORY / "inventory"


def furnish(hosts, inventory):
    for folder in ("group_vars", "host_vars"):
        shutil.copytree(EXAMPLE / folder, inventory / folder, dirs_exist_ok=True)
    groups = hosts_file(hosts)
    groups["gpu_hosts"]["vars"] = {"vault_llm_key": API_KEY, "hostctl_hf_endpoint": ENDPOINT}
    (inventory / "hosts.yml").write_text(yaml.safe_dump(groups))
    for host in hosts:
        files = (EXAMPLE / "group_vars/all.yml", EXAMPLE / f"host_vars/{host.name}.yml")
        variables = {name: value for file in files for name, value in yaml.safe_load(file.read_text()).items()}
        standins.install(host, vllm="0.35.0")
        for mount in variables.get("hostctl_mounts", ()):
            host.run(f"mkdir -p {mount} && mount --bind {mount} {mount}")
        _offer_runtimes(host, _entries(variables, "hostctl_runtimes"))
        _offer_models(host, _entries(variables, "hostctl_models"))


def _entries(variables, table):
    return [entry for name, entries in variables.items() if name.startswith(table) for entry in entries.values()]


def _offer_runtimes(host, runtimes):
    host.write("/etc/uv/uv.toml", f'no-index = true\nfind-links = ["{standins.WHEELS}"]\n')
    host.run("ln -s /opt/lab/uv/uv /usr/local/bin")
    for runtime in runtimes:
        if "path" in runtime:
            host.run(f"install -D {standins.FOLDER}/bin/fork {runtime['path']}")
        elif "image" in runtime and host.succeeds(f"command -v {runtime['container_engine']}"):
            standins.make_image(host, runtime["container_engine"], runtime["image"], runtime["engine"])


def _offer_models(host, models):
    hub = Sources(host)
    for model in models:
        if "path" in model:
            host.run(f"mkdir -p {model['path']} && cp {standins.CHECKPOINT}/* {model['path']}")
        elif "file" in model:
            hub.model(model["hf"], f"ln -s {MODEL} {model['file']} && sha256sum {model['file']} >>SHA256SUMS")
        else:
            hub.model(model["hf"], f"cp {standins.CHECKPOINT}/* .")


if __name__ == "__main__":
    furnish([Lab.lasting().hosts()[name] for name in EXAMPLE_FLEET], Path(sys.argv[1]))
