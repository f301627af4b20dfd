"""docs/wiki is the example fleet's wiki. `hostctl wiki --offline` brings it up to date."""

import json
from pathlib import Path

from tests.lab.project import Project

ROOT = Path(__file__).parents[4]


def test_the_example_wiki_agrees_with_the_example_inventory(tmp_path):
    report = Project(tmp_path).json("-i", ROOT / "inventory", "wiki", "--check", expect=None)
    assert report["problems"] == [], "run `hostctl wiki --offline` at the root of the repository"


def test_the_example_record_holds_only_the_notes_on_frank_small():
    lines = [line for path in (ROOT / "docs/wiki/history").glob("*.jsonl") for line in path.read_text().splitlines()]
    assert [(event["service"], event["action"], event["date"]) for event in map(json.loads, lines)] == [
        ("frank-small", "note", "2026-08-16"),
        ("frank-small", "note", "2026-08-17"),
    ]
