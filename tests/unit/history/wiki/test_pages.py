import json
import os
from dataclasses import replace

import pytest
import yaml

from hostctl.agent.messages.collect import CardFacts, Hardware, Volume
from hostctl.engines.launch import service_revision
from hostctl.history import collect, vault_files
from hostctl.history.hardware import read_hardware, save_hardware
from hostctl.history.wiki import blocks
from hostctl.history.wiki.write import check, rewrite
from tests.unit.history.samples import event, fleet_of, happen, llama, retired, snapshot, started, stopped

CARD = CardFacts("rtx", "RTX 3090", "0000:01:00.0", "24 GiB", "NVIDIA 580.1", holders=("ollama.service",))
HARDWARE = Hardware("Debian 12", "8 threads", "62 GiB", (CARD,), (Volume("/srv", "ext4", "1.8 TiB"),))


@pytest.fixture
def write(tmp_path):
    """Rewrites the wiki for these services, which must leave it sound, and gives a reader of its notes."""

    def write(wiki=tmp_path, **services):
        fleet = fleet_of(wiki, box=services)
        assert rewrite(fleet).problems == []
        assert [problem for problem in check(fleet).problems if problem.severity == "error"] == []
        return lambda name: (wiki / f"{name}.md").read_text()

    return write


def properties(note):
    return yaml.safe_load(note.split("---\n")[1])


def test_a_service_note_tells_how_it_runs_and_what_changed(tmp_path, write):
    happen(tmp_path, started(changes=["ctx-size: 512 -> 1024"], revision="r1", memory_mib={"rtx": 20480}))
    read = write(chat=llama(listen="0.0.0.0", api_key="hunter2", args={"ctx-size": 1024}), big=llama("disabled"))
    note = read("chat on box")
    for expected in (
        *("running since 2026-08-01 09:00", "20 GiB on rtx", "pinned at `b7000`", "  --ctx-size 1024"),
        *("curl http://box.example:8000/v1/chat/completions", "Bearer $API_KEY", "ctx-size: 512 -> 1024"),
        "[[big on box|big]] (disabled): GPU rtx, port 8000",
    ):
        assert expected in note
    assert properties(note).items() >= {"hostctl_state": "enabled", "hostctl_host": "[[box]]"}.items()
    assert "[[chat on box\\|chat]]" in read("Fleet")
    assert not any(b"hunter2" in data for data, _ in snapshot(tmp_path).values())


def test_wanted_is_never_passed_off_as_having_happened(tmp_path, write):
    assert "(enabled, but not recorded as running)" in write(chat=llama())("box")
    fleet = fleet_of(tmp_path, box={"chat": llama()})
    happen(tmp_path, started(revision=service_revision(fleet, fleet.service("chat"))))
    assert "is not what runs" not in write(chat=llama())("chat on box")
    happen(tmp_path, started(day=2, outcome="rolled-back", revision="other", error="out of memory"))
    note = write(chat=llama(port=8001))("chat on box")
    assert all(words in note for words in ("is not what runs", "**rolled back**", "running since 2026-08-01"))
    assert "still running" in write(chat=llama("disabled"))("chat on box")
    assert "Being retired" in write(chat={"state": "retired"})("chat on box")


def test_the_banner_comes_with_retirement_follows_the_gpu_and_goes_again(tmp_path, write):
    happen(tmp_path, started(), retired(unit="[Service]\nExecStart=/opt/old"), started("next", 17))
    old = {"state": "retired", "reason": "too slow", "successor": "next"}
    read = write(chat=old, next=llama())
    banner = blocks.find(read("chat on box"))[0].body
    for expected in ("RETIRED on 2026-08-16", "too slow", "Successor:** [[next on", "On rtx now:** [[next on"):
        assert expected in banner
    assert "ExecStart=/opt/old" in read("chat on box")
    assert "curl" not in read("chat on box")
    assert "Replaces:** [[chat on box|chat]]" in read("next on box")

    happen(tmp_path, stopped("next", 18), started("third", 18))
    assert "On rtx now:** [[third on" in write(chat=old, next=llama("disabled"), third=llama())("chat on box")
    assert "RETIRED" not in write(chat=llama())("chat on box")


def test_a_retired_note_outlives_its_inventory_entry(tmp_path, write):
    happen(tmp_path, retired(reason="too slow"))
    write(chat={"state": "retired", "page": "Old notes"}, never=llama("disabled"))
    read = write()
    assert "RETIRED on 2026-08-16" in read("Old notes")
    assert "too slow" in read("Fleet")
    assert "not in the inventory" in read("never on box")


def test_the_timeline_shows_who_held_the_gpu_and_when_it_was_kept_free(tmp_path, write):
    freed = stopped(day=3, action="free-gpu", reason="training")
    happen(tmp_path, started(), event(day=2, outcome="refused"), freed)
    assert "kept free by ops since 2026-08-03 09:00 (training)" in write(chat=llama())("box")
    happen(tmp_path, started(day=5) | {"action": "restore-gpu"})
    bars = [line.strip() for line in write(chat=llama())("Timeline").split("section box rtx\n")[1].split("\n")[:3]]
    assert bars == [
        "chat :done, 2026-08-01 09:00:00, 2026-08-03 09:00:00",
        "kept free :crit, done, 2026-08-03 09:00:00, 2026-08-05 09:00:00",
        "chat :active, 2026-08-05 09:00:00, 2026-08-05 18:36:00",
    ]


def test_a_host_note_keeps_its_cards_while_the_driver_is_unreadable(tmp_path, write):
    assert save_hardware(tmp_path, "box", HARDWARE) == []
    assert all(words in write()("box") for words in ("NVIDIA 580.1", "1.8 TiB", "62 GiB", "`ollama.service`"))
    save_hardware(tmp_path, "box", replace(HARDWARE, gpus=None))
    note = write()("box")
    assert ("NVIDIA 580.1" in note, "ollama" in note) == (True, False)


def test_a_stored_description_of_hardware_is_read_and_left_as_it_is(tmp_path):
    card = {"name": "rtx", "model": "RTX 3090", "pci": "0000:01:00.0", "memory": "24 GiB", "driver": "NVIDIA 580.1"}
    stored = {"version": 1, "system": "Debian 12", "cpu": "8 threads", "memory": "62 GiB"}
    stored["gpus"] = [card | {"holders": ["ollama.service"]}]
    stored["storage"] = [{"mount": "/srv", "filesystem": "ext4", "size": "1.8 TiB"}]
    save_hardware(tmp_path, "box", HARDWARE)
    path = tmp_path / "history/box.hardware.json"
    assert path.read_text() == json.dumps(stored, indent=2) + "\n"
    assert read_hardware(tmp_path) == ({"box": HARDWARE}, [])

    path.write_text(json.dumps(stored | {"storage": 5}))
    assert [problem.code for problem in read_hardware(tmp_path)[1]] == ["damaged-record"]


def test_a_clock_that_was_ahead_changes_neither_what_runs_nor_since_when(tmp_path, write):
    ahead = {"time": "2999-01-01T00:00:00Z"}
    services = {"chat": llama(), "big": llama("disabled")}
    happen(
        tmp_path, started(), stopped() | ahead, started("big") | ahead, event(None, "free-gpu", gpus=["rtx"]) | ahead
    )
    read = write(**services)
    assert "running since an unknown time (the host's clock was ahead)" in read("big on box")
    assert not any("since 2999" in read(name) for name in ("Fleet", "box", "chat on box", "big on box"))

    happen(tmp_path, stopped("big", 3), started(day=3))
    read = write(**services)
    assert "running since 2026-08-03 09:00" in read("chat on box")
    assert "stopped since 2026-08-03 09:00" in read("big on box")
    assert "big :done, 2999-01-01 00:00:00, 2999-01-01 00:00:00" in read("Timeline")


def test_page_finds_the_owners_note_anywhere_in_the_vault(tmp_path, write):
    (tmp_path / ".obsidian").mkdir()
    own = tmp_path / "LLM" / "Running Qwen3.6.md"
    own.parent.mkdir()
    own.write_bytes(b"# Mine\r\ncaf\xe9 [[Nowhere]]\r\n")
    own.chmod(0o640)
    services = {"chat": llama(page="running qwen3.6"), "old": {"state": "retired", "page": "LLM/Running Qwen3.6.md"}}
    read = write(tmp_path / "fleet", **services)
    assert b"-->\r\n\r\n# Mine\r\ncaf\xe9 [[Nowhere]]\r\n" in own.read_bytes()
    assert b"hostctl_services: [chat, old]" in own.read_bytes()
    assert own.stat().st_mode & 0o777 == 0o640
    assert "[[Running Qwen3.6#chat on box\\|chat]]" in read("Fleet")
    before = snapshot(tmp_path)
    write(tmp_path / "fleet", **services)
    assert snapshot(tmp_path) == before


def test_notes_follow_a_rename_and_a_new_page(tmp_path, write):
    write(chat=llama())
    (tmp_path / "Timeline.md").rename(tmp_path / "GPU diary.md")
    read = write(chat=llama(page="../../Chat | [[notes]]?"))
    assert "[[GPU diary|Timeline]]" in read("Fleet")
    assert "is now in [[Chat - -notes-]]" in read("chat on box")
    assert not (tmp_path / "Timeline.md").exists()


def test_hostile_words_stay_text(tmp_path, write):
    words = f'a | [[b]] <script> "] ```\n{blocks.END}\n# c'
    happen(tmp_path, started(words, by=words, gpus=[words]), retired(reason=words, error=words, successor=words))
    write(chat={"state": "retired", "reason": words, "successor": words.replace("\n", " ")})
    for path in tmp_path.glob("*.md"):
        body = path.read_text().split("---\n", 2)[2]
        assert "<script" not in body
        assert body.count(blocks.END) == body.count("<!-- hostctl:begin")


def test_check_reports_stale_pages_and_duplicates_and_writes_nothing(tmp_path, write):
    write(chat=llama())
    for path in ("a/Fleet.md", "a/Mine.md", "b/mine.md"):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text("prose\n")
    before = snapshot(tmp_path)
    found = {(p.file.rpartition("/")[2], p.code, p.severity) for p in check(fleet_of(tmp_path, box={})).problems}
    assert found >= {
        ("chat on box.md", "stale", "error"),
        ("Fleet.md", "duplicate-name", "error"),
        ("Mine.md", "duplicate-name", "warning"),
    }
    assert snapshot(tmp_path) == before


def test_an_edited_note_is_left_and_the_others_are_rewritten(tmp_path, write):
    read = write(chat=llama())
    edited = read("Fleet").replace("What runs where", "My heading")
    (tmp_path / "Fleet.md").write_text(edited)
    fleet = fleet_of(tmp_path, box={"chat": llama(port=8001)})
    (warning,) = collect.update_wiki(fleet, [])
    assert "Fleet.md:6: the block fleet was edited by hand" in warning
    assert (read("Fleet"), "8001" in read("box")) == (edited, True)
    assert rewrite(fleet, overwrite=True).problems == []
    assert "8001" in read("Fleet")


def test_a_newer_record_leaves_every_page_as_it_is(tmp_path, write):
    write(chat=llama())
    happen(tmp_path, event(version=2))
    report = rewrite(fleet_of(tmp_path, box={}))
    assert (report.written, [problem.code for problem in report.problems]) == ([], ["newer-format"])


def test_a_wiki_that_cannot_be_written_is_a_warning_and_loses_no_event(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    (tmp_path / "file").touch()
    fleet = fleet_of(tmp_path / "file" / "wiki", box={})
    assert (
        "cannot be written" in collect.update_wiki(fleet, [], [collect.new_event("box", None, "deploy", "refused")])[0]
    )
    assert collect.update_wiki(replace(fleet, wiki=None), ["box"]) == []
    (tmp_path / "file").unlink()
    assert collect.update_wiki(fleet, []) == []
    assert "deploy **refused**" in (fleet.wiki / "box.md").read_text()
    assert snapshot(tmp_path / "state") == {}


def test_a_write_that_fails_or_is_overtaken_leaves_the_note_whole(tmp_path, monkeypatch):
    note = tmp_path / "n.md"
    note.write_bytes(b"typed meanwhile")
    with pytest.raises(OSError, match="was changed"):
        vault_files.replace_file(note, b"as read", b"new")

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        vault_files.replace_file(note, b"typed meanwhile", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"typed meanwhile"]


def test_a_deploy_can_tell_that_the_pages_are_behind(tmp_path, write):
    def behind(**keys):
        return collect.pages_are_behind(fleet_of(tmp_path, box={"chat": llama(**keys)}))

    assert behind()
    write(chat=llama())
    assert (behind(), behind(page="Other")) == (False, True)
    happen(tmp_path, started())
    assert behind()


def test_a_retirement_that_asked_nothing_of_the_host_still_ends_the_run(tmp_path, write):
    happen(tmp_path, started(), event(action="retire", day=3))
    assert "RETIRED on 2026-08-03" in write(chat={"state": "retired"})("chat on box")


def test_an_unrelated_timeline_is_left_and_a_page_may_be_any_link(tmp_path, write):
    (tmp_path / ".obsidian").mkdir()
    for name in ("Timeline", "Qwen"):
        (tmp_path / f"{name}.md").write_text("mine\n")
    for _ in range(2):
        read = write(
            tmp_path / "fleet", chat=llama(page="[[Qwen|the big one]]"), big=llama("disabled", page="Qwen#Big")
        )
    assert (tmp_path / "Timeline.md").read_text() == "mine\n"
    assert "[[Timeline (hostctl)|Timeline]]" in read("Fleet")
    assert properties((tmp_path / "Qwen.md").read_text())["hostctl_services"] == ["big", "chat"]


def test_a_reason_in_the_inventory_loses_its_secret(tmp_path, write):
    write(chat={"state": "retired", "reason": "leaked HF_TOKEN=hunter22"})
    assert not any(b"hunter22" in data for data, _ in snapshot(tmp_path).values())


def test_an_on_demand_service_is_not_said_to_run_or_to_be_stopped(tmp_path, write):
    happen(tmp_path, started(running=False, on_demand=True, revision="r1", memory_mib={"rtx": 20480}))
    happen(tmp_path, started(day=2, on_demand=True, revision="r1"))
    read = write(chat=llama(start="on-demand"))
    for expected in ("on demand since 2026-08-01", "idle 15 min after its last request", "20 GiB on rtx"):
        assert expected in read("chat on box")
    assert "(on demand)" in read("Fleet")
    assert "not recorded as running" not in read("Fleet")

    happen(tmp_path, stopped(day=3, on_demand=False))
    assert "stopped since 2026-08-03" in write(chat=llama("disabled", start="on-demand"))("chat on box")
