from dataclasses import replace

import pytest

from hostctl.agent.messages.change import StepKind
from hostctl.agent.services import read_ahead
from hostctl.agent.transaction import begin
from tests.unit.agent.fake_host import GPU, own

GIB = 1 << 30


@pytest.fixture
def reads(fake_host, monkeypatch):
    """Each file that is read ahead: its name, the GiB that are read of it, and what is running meanwhile."""
    seen = []

    def record_read(path, length):
        seen.append((path.name, length // GIB, list(fake_host.running())))
        yield

    monkeypatch.setattr(read_ahead, "_read_missing_chunks", record_read)
    # The files are empty, and the check before a start would refuse them.
    monkeypatch.setattr(begin, "check_starts", lambda *arguments: ())
    return seen


def switch(fake_host, available_gib, **keys):
    files = {"old.gguf": 20, "new-00001-of-00002.gguf": 10, "new-00002-of-00002.gguf": 10}
    for name, gib in files.items():
        with (fake_host.paths.root / name).open("wb") as file:
            file.truncate(gib * GIB)
    old_file, new_file, _ = (str(fake_host.paths.root / name) for name in files)
    fake_host.apply((StepKind.START, own("old", files=(old_file,))))
    (fake_host.paths.root / "proc/meminfo").write_text(
        f"MemTotal: {20 << 20} kB\nMemAvailable: {available_gib << 20} kB\n"
    )
    fake_host.apply((StepKind.STOP, own("old", "disabled")), (StepKind.START, own("new", files=(new_file,), **keys)))
    assert list(fake_host.running()) == ["new"]


@pytest.mark.parametrize(("available_gib", "read_gib"), [(64, [10, 10]), (36, [10, 4]), (21, [0, 0])])
def test_the_next_model_is_read_while_the_old_one_runs_and_never_in_its_place(
    fake_host, reads, available_gib, read_gib
):
    switch(fake_host, available_gib)

    assert [gib for _, gib, _ in reads] == read_gib
    assert all(running == ["old"] for _, _, running in reads)


def test_nothing_is_read_on_unified_memory(fake_host, reads):
    switch(fake_host, 64, gpus=(replace(GPU, unified=True),))

    assert reads == []


def test_only_the_chunks_that_are_not_cached_are_read(tmp_path, monkeypatch):
    (tmp_path / "m.gguf").write_bytes(bytes(2500))
    monkeypatch.setattr(read_ahead, "_CHUNK_BYTES", 1000)
    monkeypatch.setattr(read_ahead, "_is_cached", lambda descriptor, offset: offset < 1000)

    assert len(list(read_ahead._read_missing_chunks(tmp_path / "m.gguf", 2500))) == 2
