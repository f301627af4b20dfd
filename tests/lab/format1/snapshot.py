"""Storing the story's host and project in tests/fixtures/format1, and putting them back."""

import base64
import io
import json
import shutil
import tarfile
from pathlib import Path

from tests.lab.format1 import story
from tests.lab.system import REPOSITORY

FIXTURES = REPOSITORY / "tests/fixtures/format1"
HOST_FILES = FIXTURES / "host"
# Git keeps no modes, no empty folders and no owners, and links to a host's paths would dangle in a checkout.
HOST_LISTING = FIXTURES / "host.json"
PROJECT_FILES = FIXTURES / "project"

_STORED_ON_HOST = [
    "var/lib/hostctl",
    "run/hostctl",
    "usr/local/lib/hostctl",
    "usr/local/lib/systemd/system",
    story.INDEX_FILE.lstrip("/"),
    *(f"etc/systemd/system/{name}.service*" for name in story.HAND_WRITTEN_UNITS),
    "$(find etc/systemd/system -lname '/usr/local/lib/systemd/*')",
    *(f"etc/systemd/system/*.wants/{name}.service" for name in story.HAND_WRITTEN_UNITS),
]
# These are the release's code, a block of zeros, and what services keep in their homes.
_LEFT_OUT = ["usr/local/lib/hostctl/*/*", "var/lib/hostctl/reserve", "var/lib/hostctl/home"]
_STORED_IN_PROJECT = ["inventory/group_vars", "inventory/host_vars", "docs/wiki"]


def store(host, project):
    for folder in (HOST_FILES, PROJECT_FILES):
        shutil.rmtree(folder, ignore_errors=True)
    for folder in _STORED_IN_PROJECT:
        shutil.copytree(project.folder / folder, PROJECT_FILES / folder)

    excluded = " ".join(f"--exclude='{pattern}'" for pattern in _LEFT_OUT)
    packed = host.output(f"cd / && tar --create {excluded} {' '.join(_STORED_ON_HOST)} >/tmp/all && base64 /tmp/all")
    listing = {"folders": {}, "files": {}, "links": {}}
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(packed))) as archive:
        for member in archive:
            if member.isdir():
                listing["folders"][member.name] = f"{member.mode:o}"
            elif member.issym():
                listing["links"][member.name] = member.linkname
            else:
                listing["files"][member.name] = f"{member.mode:o}"
                (HOST_FILES / member.name).parent.mkdir(parents=True, exist_ok=True)
                (HOST_FILES / member.name).write_bytes(archive.extractfile(member).read())
    HOST_LISTING.write_text(json.dumps(listing, indent=2, sort_keys=True) + "\n")


def unpack_host(root):
    """Put the host's files below a folder of this machine, with a stand-in for the release's helper."""
    listing = json.loads(HOST_LISTING.read_text())
    shutil.copytree(HOST_FILES, root, dirs_exist_ok=True)
    for name in listing["folders"]:
        (root / name).mkdir(parents=True, exist_ok=True)
    for name, mode in (listing["folders"] | listing["files"]).items():
        (root / name).chmod(int(mode, 8))
    for name, target in listing["links"].items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(target)
    for helper in root.glob("usr/local/lib/hostctl/node-*"):
        shutil.copy(Path(__file__).with_name("helper_stand_in.py"), helper / "__main__.py")


def unpack_project(folder):
    shutil.copytree(PROJECT_FILES, folder, dirs_exist_ok=True)


def restore(host, project, scratch):
    """Make a new lab host and an empty project what they were at the end of the story."""
    unpack_project(project.folder)
    story.connect(project, host)

    unpack_host(scratch)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(scratch, ".")
    untar = "tar --extract --directory=/ --no-same-owner --no-overwrite-dir"
    host.run(f"base64 --decode | {untar}", stdin=base64.b64encode(packed.getvalue()).decode())
    host.run("useradd --system --user-group --home-dir /var/lib/hostctl/home --shell /usr/sbin/nologin hostctl")
    host.run(f"systemctl daemon-reload && systemctl start {' '.join(story.RUNNING)}")
    story.wait_for_models(host)
