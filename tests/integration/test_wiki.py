import re
import shutil

import pytest

from tests.lab.project import changes, llama_service

KEY = "s3cr3t-wiki-key"
OWN_NOTE = "---\r\ntags: [llm]\r\n---\r\n# Chat\r\n\r\nIf memory runs out, kill llama-server.\r\n"


def files(project):
    return {path: path.read_bytes() for path in (project.folder / "vault").rglob("*") if path.is_file()}


def story(project, *subject):
    return [(event["action"], event["outcome"]) for event in project.json("history", *subject)["events"]]


def test_a_bare_playbook_keeps_the_wiki_even_when_it_fails(host, project):
    chat = llama_service(8000, ["rtx3090"], api_key=KEY, page="My chat")
    project.inventory({host: {"chat": chat}}, hostctl_wiki="vault/fleet")
    project.write("vault/.obsidian/app.json", "{}")
    note = project.write("vault/LLM/My chat.md", OWN_NOTE)

    project.playbook()

    assert OWN_NOTE.partition("---\r\n#")[2].encode() in note.read_bytes()
    assert "hostctl_recorded: running" in note.read_text()
    assert all(words in project.read("vault/fleet/dankserver.md") for words in ("RTX 3090", "NVIDIA 580", "Debian"))
    curl = re.search(r"^curl .*?(?=```)", note.read_text(), re.MULTILINE | re.DOTALL)[0]
    assert '"choices"' in host.output(f"API_KEY={KEY}; {curl.replace(': 64', ': 2')}", root=False)

    before = files(project)
    again = project.playbook().stdout
    assert (changes(again), files(project)) == ({"dankserver": 0}, before)
    assert "homelab.hostctl.history" not in again

    # A server that says its key as it dies.
    host.write(
        "/opt/leaky",
        '#!/bin/sh\ncase "$*" in *--help*|*--version*) exit 0;; esac\necho "$LLAMA_API_KEY"; exit 1\n',
        "755",
    )
    leaky = {"leaky": {"engine": "llamacpp", "path": "/opt/leaky"}}
    project.host_vars(host, {"chat": chat | {"runtime": "leaky"}}, hostctl_runtimes_own=leaky)
    project.playbook(expect=2)

    assert story(project, "chat") == [("deploy", "done"), ("deploy", "rolled-back")]
    assert all(words in note.read_text() for words in ("**rolled back**", "is not what runs"))
    assert not any(KEY.encode() in data for data in files(project).values())
    assert project.json("wiki", "--check")["problems"] == []


def test_the_record_follows_a_service_to_its_retirement(host, project):
    old = {"state": "enabled", "runtime": "hold", "args": ["2000"], "gpus": ["rtx3090"]}
    project.inventory({host: {"old": old, "new": old | {"state": "disabled"}}}, hostctl_wiki="vault")
    in_the_way = project.write("vault", "a file, where the wiki's folder should be")

    blocked = project.hostctl("deploy")

    assert "cannot be written" in blocked.stderr
    assert host.unit("old")["ActiveState"] == "active"
    in_the_way.unlink()
    project.hostctl("free-gpu", "dankserver", "--reason", "a | [[b]]", "--yes")
    assert "kept free by" in project.read("vault/Fleet.md")
    project.hostctl("enable", "new", "--yes", expect=1)
    project.hostctl("restore-gpu", "dankserver", "--yes")
    project.hostctl("retire", "old", "--reason", "too slow", "--successor", "new", "--date", "2026-08-16", "--yes")

    assert story(project, "old") == [(action, "done") for action in ("deploy", "free-gpu", "restore-gpu", "retire")]
    assert story(project, "new")[-1] == ("enable", "refused")
    note = project.read("vault/old on dankserver.md")
    assert all(
        words in note for words in ("RETIRED on 2026-08-16", "too slow", "[[new on dankserver|new]]", "ExecStart=")
    )
    assert project.read("vault/Timeline.md").count("done, ") == 3
    assert project.json("wiki", "--check")["problems"] == []

    # Another laptop has none of the record, and the host has all that it did itself.
    known = story(project, "old")
    shutil.rmtree(project.folder / "vault")
    project.hostctl("wiki")
    assert story(project, "old") == known
    assert project.json("wiki")["written"] == []


@pytest.mark.exhaustive
def test_one_hosts_failure_or_absence_keeps_no_other_out_of_the_wiki(lab, project):
    absent, failing, sound = lab.boot("absent", "failing", "sound")
    job = {"state": "enabled", "runtime": "job", "args": ["infinity"]}
    services = {absent: {"job": job}, failing: {"job": job | {"args": ["0"]}}, sound: {"job": job}}
    project.inventory(
        services, hostctl_runtimes={"job": {"engine": "command", "path": "/bin/sleep"}}, hostctl_wiki="vault"
    )
    absent.power_off()
    project.playbook("--check", "--limit", "sound")
    assert not (project.folder / "vault").exists()

    project.playbook("--timeout", "2", expect=4)

    stories = [story(project, host.name) for host in services]
    assert stories == [[("deploy", "refused")], [("deploy", "rolled-back")], [("deploy", "done")]]
    assert project.json("wiki", "--check")["problems"] == []

    # An edit that asks nothing of a host is still news for the wiki, and --limit hides no host from it.
    project.host_vars(sound, {"job": job | {"page": "Jobs"}})
    project.playbook("--limit", "sound")
    assert "running since" in project.read("vault/Jobs.md")
    assert project.json("wiki", "--check")["problems"] == []
