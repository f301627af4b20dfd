"""A service's events, benchmarks and note follow its renames and moves."""

import pytest

from hostctl.history import query, record_files
from hostctl.history.wiki.write import check, rewrite
from tests.unit.history.samples import event, fleet_of, happen, llama, snapshot, started, stopped

LINKS = """\
---
about: "[[chat on box]]"
---
[[chat on box]], [[Chat on Box#Tuning|how]], [it](chat%20on%20box.md#Tuning), `[[chat on box]]`, [[box]]
"""


def relocate(wiki, old, new, day):
    (old_host, old_name), (new_host, new_name) = old.split("/"), new.split("/")
    arrival = started(new_name, day, host=new_host, formerly=old) | {"action": "move"}
    record_files.append(wiki, new_host, [arrival])
    record_files.append(wiki, old_host, [stopped(old_name, day, "move", host=old_host, step="remove", becomes=new)])


def history(fleet, name):
    events, _ = record_files.read_events(fleet.wiki)
    return [(each.host, each.service, each.action) for each in query.select(fleet, events, name, None, None)]


@pytest.fixture
def wiki(tmp_path):
    happen(tmp_path, started(), event(action="note", day=2, reason="likes long prompts"))
    rewrite(fleet_of(tmp_path, box={"chat": llama()}))
    with (tmp_path / "chat on box.md").open("a") as note:
        note.write("\n## Tuning\n\nMy own words.\n")
    (tmp_path / "Diary.md").write_text(LINKS)
    return tmp_path


def test_the_note_the_links_and_the_history_follow_a_rename_and_then_a_move(wiki):
    relocate(wiki, "box/chat", "box/talk", 3)
    relocate(wiki, "box/talk", "big/talk", 4)
    fleet = fleet_of(wiki, box={}, big={"talk": llama()})

    assert rewrite(fleet).problems == []

    assert [path.name for path in wiki.glob("* on *.md")] == ["talk on big.md"]
    note = (wiki / "talk on big.md").read_text()
    assert all(words in note for words in ("# talk on big\n", "My own words.", "likes long prompts", "running since"))
    assert "RETIRED" not in note
    assert (wiki / "Diary.md").read_text().splitlines()[1::2] == [
        'about: "[[talk on big]]"',
        "[[talk on big]], [[talk on big#Tuning|how]], [it](talk%20on%20big.md#Tuning), `[[chat on box]]`, [[box]]",
    ]
    assert check(fleet).problems == []
    before = snapshot(wiki)
    rewrite(fleet)
    assert snapshot(wiki) == before
    assert len(history(fleet, "talk")) == 6
    assert history(fleet, "chat") == history(fleet, "big/talk")


def test_a_name_that_is_used_again_starts_with_no_history(wiki):
    relocate(wiki, "box/chat", "box/talk", 3)
    happen(wiki, started(day=5))
    fleet = fleet_of(wiki, box={"chat": llama(), "talk": llama("disabled")})

    assert history(fleet, "chat") == [("box", "chat", "enable")]
    assert len(history(fleet, "talk")) == 4


def test_a_note_waits_for_the_inventory_and_then_replaces_one_that_was_only_generated(wiki):
    relocate(wiki, "box/chat", "box/talk", 3)
    rewrite(fleet_of(wiki, box={"chat": llama()}))
    assert "My own words." in (wiki / "chat on box.md").read_text()

    rewrite(fleet_of(wiki, box={"talk": llama()}))

    assert "My own words." in (wiki / "talk on box.md").read_text()
    assert not (wiki / "chat on box.md").exists()


def test_an_owners_note_of_the_new_name_is_not_overwritten(wiki):
    (wiki / "talk on box.md").write_text("Plans.\n")
    relocate(wiki, "box/chat", "box/talk", 3)
    fleet = fleet_of(wiki, box={"talk": llama()})

    rewrite(fleet)

    assert "Plans." in (wiki / "talk on box.md").read_text()
    assert "My own words." in (wiki / "chat on box.md").read_text()
    assert check(fleet).problems == []


def test_a_move_that_failed_belongs_to_the_old_place_and_makes_no_note(wiki):
    attempt = stopped("chat", 3, "move", host="big", step="start", outcome="rolled-back", formerly="box/chat")
    record_files.append(wiki, "big", [attempt])
    fleet = fleet_of(wiki, box={"chat": llama()}, big={})

    rewrite(fleet)

    assert [path.name for path in wiki.glob("* on *.md")] == ["chat on box.md"]
    assert history(fleet, "chat")[-1] == ("big", "chat", "move")
    assert check(fleet).problems == []
