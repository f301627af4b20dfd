"""Writes tests/fixtures/format1 again, after a change to the story: python -m tests.lab.format1"""

import tempfile
from pathlib import Path

from tests.lab.format1 import snapshot, story
from tests.lab.format1.release import install_release
from tests.lab.lab import Lab
from tests.lab.project import Project

with tempfile.TemporaryDirectory() as scratch, Lab.borrowed() as lab:
    host = lab.host(story.HOST)
    project = Project(Path(scratch, "project"))
    story.live_with_release(host, project, install_release(Path(scratch, "release")))
    snapshot.store(host, project)
print(f"Wrote {snapshot.FIXTURES}")
