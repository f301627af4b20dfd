"""`make demo`: a real model on three disposable hosts, which stay up to play with."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, Request, build_opener

import click

from tests.lab.lab import EXAMPLE_FLEET, Lab, require_support
from tests.lab.project import Project, llama_service
from tests.lab.system import CACHE, REPOSITORY, LabError
from tests.lab.waiting import wait_until

QUESTION = "What is the capital of France?"
KEY = "demo-key"
GATEWAY = {"listen": "0.0.0.0", "port": 4000, "api_keys": {"demo": KEY}}
TAKING_TURNS = ("coder", "reviewer")
GOING_ON = """\
The hosts are still up, and their inventory is in {folder}/inventory. To go on:

  . .venv/bin/activate && cd {folder}
  hostctl status
  hostctl endpoints
  hostctl switch chat-long
  hostctl logs chat-long

From the root of the clone:

  python -m tests.lab ssh dankserver   logs in to a host
  make demo-down                       removes the hosts
  make clean                           removes {cache} and .venv too"""
ONE_URL = """\
{url}, with the key {key}, serves every model. These two share a card, and each request loads its own:

  for model in {models}; do
    curl {url}/chat/completions -H 'Authorization: Bearer {key}' \\
      -d '{{"model": "'$model'", "messages": [{{"role": "user", "content": "Say hello."}}], "max_tokens": 30}}'
  done"""


def service(gpu, mib, **keys):
    """The model is tiny, so LAB_GPU_MIB has it take as much of the simulated card as a large one would."""
    return llama_service(None, [gpu], memory=f"{mib} MiB", env={"LAB_GPU_MIB": mib}, **keys)


def heading(text):
    click.secho(f"\n{text}", bold=True)


def hostctl(project, *arguments):
    click.secho(f"$ hostctl {shlex.join(arguments)}", fg="cyan")
    if subprocess.run([project.programs / "hostctl", *arguments], cwd=project.folder).returncode:
        raise LabError(f"hostctl {arguments[0]} failed.")


def answer(url, model):
    body = {"model": model, "messages": [{"role": "user", "content": QUESTION}], "temperature": 0, "max_tokens": 20}
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    request = Request(f"{url}/chat/completions", json.dumps(body).encode(), headers)
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
            return json.load(response)["choices"][0]["message"]["content"]
    except OSError:
        return None


def ask(url, model):
    click.echo(f"Asked {model}: {QUESTION}")
    click.echo(f"Answered: {wait_until(lambda: answer(url, model), what=f'an answer from {model}')}")


def tour(lab, folder):
    heading(f"Booting {', '.join(EXAMPLE_FLEET)}")
    click.echo("Their systemd, sshd, llama.cpp and model (SmolLM2-135M, on the CPU) are real.")
    click.echo("Their GPUs are SIMULATED, and so is every figure of GPU memory below.")
    dankserver, donherm, spark = lab.boot(*EXAMPLE_FLEET)
    project = Project(folder)
    longer = {"state": "disabled", "extends": "chat", "args": {"ctx-size": 4096}}
    project.inventory(
        {
            dankserver: {"chat": service("rtx3090", 18000), "chat-long": longer},
            donherm: {name: service("r9700-a", 21000, start="on-demand") for name in TAKING_TURNS},
            spark: {"writer": service("gb10", 60000)},
        },
        hostctl_gateway=GATEWAY,
    )
    url = f"http://{dankserver.address}:{GATEWAY['port']}/v1"

    heading("Deploying the model to all three")
    hostctl(project, "deploy", "--yes")
    heading("Who holds each GPU")
    hostctl(project, "status")
    heading("Freeing a GPU for other work, and giving it back")
    hostctl(project, "free-gpu", "dankserver", "--reason", "a training run", "--yes")
    hostctl(project, "status", "dankserver")
    hostctl(project, "restore-gpu", "dankserver", "--yes")
    heading("Asking the model on dankserver")
    ask(url, "chat")
    heading("Rebooting dankserver, and asking again")
    dankserver.reboot()
    ask(url, "chat")
    heading("Asking the same URL for two models on donherm, whose card has room for only one")
    for model in TAKING_TURNS:
        ask(url, model)
    hostctl(project, "status", "donherm")
    heading("What next")
    click.echo(GOING_ON.format(folder=os.path.relpath(folder, REPOSITORY), cache=CACHE))
    heading("One URL")
    click.echo(ONE_URL.format(url=url, key=KEY, models=" ".join(TAKING_TURNS)))


def clean_up(lab, folder):
    lab.remove(*EXAMPLE_FLEET)
    shutil.rmtree(folder, ignore_errors=True)


def main(folder):
    click.echo(f"The lab runs as root (through sudo) and keeps about 2 GB in {CACHE}.")
    require_support()
    lab = Lab.lasting()
    interruptions = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    for interruption in interruptions:
        signal.signal(interruption, signal.default_int_handler)
    try:
        clean_up(lab, folder)
        tour(lab, folder)
    except BaseException:
        for interruption in interruptions:
            signal.signal(interruption, signal.SIG_IGN)
        clean_up(lab, folder)
        raise


if __name__ == "__main__":
    try:
        main(REPOSITORY / (sys.argv[1] if sys.argv[1:] else ".demo"))
    except (LabError, TimeoutError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("\nInterrupted: the demo's hosts are removed.")
