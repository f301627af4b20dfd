"""What an owner looks up in the pages, and what is kept out of the way."""

from dataclasses import replace

import pytest

from hostctl.agent.messages.codec import encode
from hostctl.engines.launch import service_revision
from hostctl.history.benchmarks.results import BenchDetails, BenchResult, BenchSettings, SpeedResult
from hostctl.history.collect import update_wiki
from hostctl.history.wiki.write import check, rewrite
from hostctl.inventory.model.values import time_zone
from tests.unit.history.samples import event, fleet_of, happen, llama, started, stopped


def written(fleet, name):
    assert rewrite(fleet).problems == []
    assert check(fleet).problems == []
    return (fleet.wiki / f"{name}.md").read_text()


def benchmark(revision):
    run = SpeedResult("decode 128", "decode", 10, 0, 128, 41.26, None, None, None, {})
    result = BenchResult(
        "box", "chat", "2026-08-03T09:00:00Z", "b1", None, [], revision, [], BenchSettings(), [run], [], []
    )
    return event(action="bench", day=3, details=encode(BenchDetails("fast", result)))


def test_the_fleet_has_what_a_client_needs_and_a_speed_that_says_when_it_is_out_of_date(tmp_path):
    def row(context):
        fleet = fleet_of(tmp_path, box={"chat": llama(served_name="gpt", args={"c": context})})
        chat = fleet.service("chat")
        chat = replace(chat, model=replace(chat.model, path="/srv/Qwen3-8B-Q4_K_M.gguf"))
        fleet.hosts["box"].services["chat"] = chat
        if not (tmp_path / "history").exists():
            happen(tmp_path, started(), benchmark(service_revision(fleet, chat)))
        line = next(line for line in written(fleet, "Fleet").splitlines() if line.startswith("| [[chat on box"))
        return line.split(" | ")[2:8]

    clients = "`gpt`<br>at `http://127.0.0.1:8000/v1`"
    assert row(32768) == ["Qwen3-8B-Q4_K_M", "Q4_K_M", "32,768", "llama `b7000`", "41.3", clients]
    assert row(0)[2:5] == ["default", "llama `b7000`", "41.3 (with other settings)"]


def test_refusals_and_updates_in_place_fold_away(tmp_path):
    happen(
        tmp_path,
        event("chat", "switch", step="update", change="c1", changes=["load order"]),
        started("big", change="c1"),
        event("chat", "enable", 2, outcome="refused", error="no room"),
        event("chat", "deploy", 3, step="update", change="c2", changes=["guard"]),
        event("chat", "adopt", 4, step="update", change="c3", changes=["taken over"]),
        started("chat", 5, outcome="rolled-back", error="it crashed"),
    )
    fleet = fleet_of(tmp_path, box={"chat": llama(), "big": llama("disabled")})

    for name in ("chat on box", "box", "Timeline"):
        rows = [line for line in written(fleet, name).splitlines() if "| 2026-" in line]
        folded = " ".join(row for row in rows if row.startswith(">"))
        shown = " ".join(row for row in rows if not row.startswith(">"))
        assert all(words in folded and words not in shown for words in ("load order", "no room", "guard"))
        assert all(words in shown for words in ("taken over", "it crashed"))


def test_a_long_history_is_cut_to_its_recent_part_and_noise_pushes_nothing_out(tmp_path):
    notes = [event(action="note", reason=f"note {number}.") for number in range(60)]
    happen(tmp_path, *notes, *(event(day=2, outcome="refused") for _ in range(70)))

    note = written(fleet_of(tmp_path, box={"chat": llama()}), "chat on box")

    assert [number for number in range(60) if f"note {number}." in note] == list(range(10, 60))
    assert "`hostctl history box/chat` has 70 more." in note


def test_times_follow_the_zone_through_summer_and_winter_and_a_given_day_stays(tmp_path):
    happen(
        tmp_path,
        started(time="2026-01-31T23:30:00Z"),
        event(action="note", time="2026-07-01T00:00:00Z", date="2026-07-01"),
        stopped(time="2026-08-01T09:00:00Z"),
        benchmark("r1"),
    )
    fleet = fleet_of(tmp_path, box={"chat": llama("disabled")})

    note = written(replace(fleet, timezone="Europe/Berlin"), "chat on box")

    for words in ("When (Europe/Berlin)", "| 2026-02-01 00:30 |", "stopped since 2026-08-01 11:00", "08-03 11:00"):
        assert words in note
    assert "2026-02-01 00:30:00, 2026-08-01 11:00:00" in (tmp_path / "Timeline.md").read_text()
    assert "| 2026-07-01 |" in written(replace(fleet, timezone="America/Los_Angeles"), "chat on box")
    assert "2026-01-31T23:30:00Z" in (tmp_path / "history/box.jsonl").read_text()


def test_a_zone_is_read_in_any_letter_case_and_a_wrong_one_is_refused():
    assert time_zone("europe/berlin") == "Europe/Berlin"
    with pytest.raises(ValueError, match="like Europe/Berlin"):
        time_zone("Berlin")


def test_a_write_outside_the_wikis_folder_is_announced_and_the_prose_stays(tmp_path):
    (tmp_path / ".obsidian").mkdir()
    (tmp_path / "Machines").mkdir()
    (tmp_path / "Machines/box.md").write_text("Under the stairs.\n")
    fleet = fleet_of(tmp_path / "wiki", box={"chat": llama()})
    said = []

    for _ in range(2):
        assert update_wiki(fleet, [], say=said.append) == []

    [announcement] = said
    assert "Machines/box.md, which is outside the wiki's folder" in announcement
    assert "Under the stairs.\n" in (tmp_path / "Machines/box.md").read_text()
