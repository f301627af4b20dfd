"""What an owner did with hostctl 0.1 on one host, using each thing that it stores."""

import hashlib

from tests.integration.homelab import teach_ssh, unit
from tests.lab.project import HOLD, LLAMA_SERVER, MODEL, llama_service
from tests.lab.waiting import wait_until

HOST = "donherm"
# These two guard nothing but a lab host.
API_KEY = "lab-only-api-key"
TOKEN = "lab-only-token"
HELD_GPU = "r9700-b"
RUNNING = ("chat", "indexer", "mine", "adopted")
CHAT_PORT = 8000
ADOPTED_PORT = 8003
CHAT_PAGE = "docs/wiki/chat on donherm.md"
PROSE_ABOVE = "I chose this model for its speed.\n\n"
PROSE_BELOW = "\n## My own notes\n\nIt forgets the system prompt after a while.\n"

INDEX_FILE = "/srv/index.bin"
INDEX = "A file that has a checksum.\n"
ON_FIRST_CARD = "Environment=ROCR_VISIBLE_DEVICES=0"
HAND_WRITTEN_UNITS = {
    "mine": unit(f"{HOLD} 700", ON_FIRST_CARD),
    "adopted": unit(f"{LLAMA_SERVER} -m {MODEL} -c 384 --port {ADOPTED_PORT}", ON_FIRST_CARD),
    # The inventory never names this one, so only the hold keeps it off its card.
    "stray": unit(f"{HOLD} 900", "Environment=ROCR_VISIBLE_DEVICES=1"),
}
SHARED_VARIABLES = {
    "hostctl_runtimes": {"sleep": {"engine": "command", "path": "/bin/sleep"}},
    "hostctl_models": {"index": {"path": INDEX_FILE, "sha256": hashlib.sha256(INDEX.encode()).hexdigest()}},
}
SERVICES = {
    "chat": llama_service(CHAT_PORT, ["r9700-a"], api_key=API_KEY, memory="4 GiB"),
    "spare": llama_service(CHAT_PORT, ["r9700-a"], api_key=API_KEY, memory="4 GiB", state="disabled"),
    "indexer": {
        "state": "enabled",
        "runtime": "sleep",
        "model": "index",
        "args": ["infinity"],
        "secret_env": {"INDEX_TOKEN": TOKEN},
    },
    "batch": {"state": "enabled", "runtime": "hold", "args": [600], "gpus": [HELD_GPU], "memory": "1 GiB"},
    "mine": {"state": "enabled", "managed": False, "gpus": ["r9700-a"], "memory": "1 GiB"},
    "old": {"state": "enabled", "runtime": "sleep", "args": ["infinity"]},
}


def connect(project, host):
    """Let the project reach the host by its name, so that no address of one lab gets into what is stored."""
    teach_ssh(project, host)
    project.write("ansible.cfg", "[defaults]\ninventory = inventory\n")
    project.write("inventory/hosts.yml", {"gpu_hosts": {"hosts": {host.name: None}}})
    project.env["SUDO_USER"] = "owner"  # The history names this user.


def wait_for_models(host):
    for port in (CHAT_PORT, ADOPTED_PORT):
        wait_until(lambda port=port: host.succeeds(f"curl -sf 127.0.0.1:{port}/health"), 90, f"a model on port {port}")


def live_with_release(host, project, programs):
    """Deploy, adopt, retire, write in the wiki and free a GPU, with the hostctl that is in the folder `programs`."""

    def hostctl(*arguments):
        project.run(programs / "hostctl", *arguments, env={"PATH": f"{programs}:/usr/bin:/bin"})

    host.write(INDEX_FILE, INDEX)
    for name, text in HAND_WRITTEN_UNITS.items():
        host.write(f"/etc/systemd/system/{name}.service", text)
    host.run(f"systemctl daemon-reload && systemctl enable --now {' '.join(HAND_WRITTEN_UNITS)}")
    project.inventory({host: SERVICES}, **SHARED_VARIABLES)
    connect(project, host)

    hostctl("deploy", "--yes")
    wait_for_models(host)
    hostctl("adopt", f"{HOST}/adopted")
    hostctl("retire", "old", "--reason", "too slow", "--yes")
    hostctl("note", "chat", "Good at French")
    front_matter, _, body = project.read(CHAT_PAGE).partition("\n---\n")
    project.write(CHAT_PAGE, f"{front_matter}\n---\n{PROSE_ABOVE}{body}{PROSE_BELOW}")
    hostctl("free-gpu", f"{HOST}:{HELD_GPU}", "--reason", "training", "--yes")
    hostctl("wiki", "--check")
