import errno
import fcntl
import os
import shutil

import pytest

from hostctl.agent.errors import Refused, Unknown
from hostctl.agent.messages.trials import Trial
from hostctl.agent.prepare import download
from hostctl.agent.prepare.fetched_blobs import fetched_blobs
from hostctl.agent.prepare.state import read_record, record_names, write_record
from hostctl.agent.state.events import settle_provisional_events
from hostctl.agent.state.trials import add_trial
from hostctl.agent.transaction.lock import host_lock
from tests.unit.agent.fake_host import Cut, own

A = b"a" * 3000
B = b"b" * 2000
NOTES = b"notes"


@pytest.fixture
def link(owner):
    """That of a.bin, which hostctl has fetched."""
    owner.site.publish({"a.bin": A, "b.bin": B, "notes.txt": NOTES})
    return owner.site.fetch(file="a.bin")


def test_what_nothing_needs_goes_whole_and_can_be_fetched_again(owner, link):
    assert (owner.item(link).size_bytes, owner.item(link).prunable) == (3000, True)

    reply = owner.prune()

    assert [item.freed_bytes for item in reply.deleted] == [3000]
    assert owner.items() == ()
    assert list(owner.site.home.glob("hub/models--*")) == owner.site.served() == []
    (event,) = owner.host.events()
    assert (event["action"], event["outcome"], event["by"]) == ("prune", "done", "me")
    assert "org/repo" in event["changes"][0]
    assert (owner.site.fetch(file="a.bin") / "a.bin").read_bytes() == A


def test_the_inventory_keeps_what_it_names_in_any_way_although_nothing_is_deployed(owner, link, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/weights").symlink_to(link / "a.bin")
    ways = [
        {"file": "a.bin"},
        {"file": "a.bin", "revision": link.resolve().name},
        {"path": str(link / "a.bin")},
        {"path": str((link / "a.bin").resolve())},
        {"path": str(link.resolve())},
        {"path": str(tmp_path / "mine")},
        {"args": [f"--lora={link.resolve()}/a.bin"]},
        {"args": ["--models-dir", str(tmp_path / "mine")]},
        {"args": ["-hf", "org/repo:Q4"]},
    ]
    for keys in ways:
        owner.declare(chat=keys)
        assert owner.item(link).used_by == ("chat",), keys
        assert owner.prune([str(link)]).deleted == ()

    owner.declare(models={"unused": {"path": str(tmp_path / "mine/weights")}})
    assert owner.item(link).kept_because == "a path model is in it"
    assert not owner.item(tmp_path / "mine/weights").prunable
    owner.declare(chat={"file": "b.bin"}, old={"file": "a.bin", "state": "retired"})
    assert (owner.item(link).prunable, owner.item(link).formerly_used_by) == (True, ("old",))


def test_a_blob_that_two_models_share_stays_until_both_have_gone(owner, link):
    owner.site.fetch(file="a.bin", extra_files=["notes.txt"])
    other = owner.site.fetch(file="b.bin", extra_files=["notes.txt"])
    owner.declare(chat={"file": "b.bin", "extra_files": ["notes.txt"]})

    owner.prune()

    assert owner.blobs() == {B, NOTES}
    assert owner.site.is_met(owner.site.artifact(file="b.bin", extra_files=["notes.txt"]))
    owner.declare()
    assert owner.item(other).freed_bytes == len(B + NOTES)


def test_the_generation_one_step_back_is_kept_and_an_older_one_is_not(owner):
    builds = [owner.build(f"fork-v{number}-012345678{number}") for number in range(3)]
    for kind, build in zip(("start", "restart", "restart"), builds, strict=True):
        owner.host.clock.now += 1
        owner.run(kind, "chat", f"{build}/bin/server")
    oldest, previous, current = map(owner.item, builds)

    assert (oldest.prunable, oldest.formerly_used_by, oldest.running) == (True, ("chat",), False)
    assert oldest.last_ran is not None
    assert previous.kept_because == "a rollback of chat needs it"
    assert (current.used_by, current.running) == (("chat",), True)
    owner.prune()
    assert [build.exists() for build in builds] == [False, True, True]

    owner.run("retire", "chat", "", "retired")
    owner.prune()
    assert owner.items() == ()


def test_a_trial_keeps_its_model(owner, link):
    records = {"test": own("test", files=(str(link / "a.bin"),))}
    trial = Trial(service="test", duration_s=60, id="t1", by="me", ends_at=2e9, until="", records=records)
    add_trial(owner.host.paths, trial, in_force=True)

    assert owner.item(link).used_by == ("test",)


def test_what_someone_else_put_in_the_same_snapshot_stays(owner, link):
    snapshot = link.resolve()
    (snapshot.parents[1] / "blobs/theirs").write_bytes(B)
    (snapshot / "theirs.bin").symlink_to("../../blobs/theirs")

    owner.prune()

    assert [file.read_bytes() for file in snapshot.iterdir()] == [B]
    assert (snapshot.parents[1] / "refs/main").exists()
    assert [item.kept_because for item in owner.items()] == ["hostctl has no record of fetching it"]


@pytest.mark.parametrize("links_were_recorded", [True, False])
def test_a_blob_that_someone_else_links_to_stays(owner, link, links_were_recorded):
    paths = owner.host.paths
    if not links_were_recorded:
        (name,) = record_names(paths, "fetched")
        (blob,) = fetched_blobs(paths)
        write_record(paths, name, type(blob)(blob.path, blob.size, blob.mtime_ns))
        assert read_record(paths, name, type(blob)).links is None
    assert owner.item(link).prunable
    theirs = owner.site.home / "hub/models--their--copy/snapshots/abc/a.bin"
    theirs.parent.mkdir(parents=True)
    theirs.symlink_to((link / "a.bin").resolve())

    assert owner.item(link).kept_because == "something else links to its files"


def test_a_blob_that_was_changed_or_has_no_record_stays(owner, link):
    (link / "a.bin").write_bytes(B)
    assert not owner.item(link).prunable
    other = owner.site.fetch(file="b.bin")
    shutil.rmtree(owner.host.paths.state / "prepared/fetched")

    assert owner.prune([str(link), str(other)]).deleted == ()
    assert (other / "b.bin").read_bytes() == B


def test_a_file_that_a_process_has_open_stays(owner, link):
    process = owner.host.paths.root / "proc/7"
    process.mkdir()
    (process / "comm").write_text("python\n")
    (process / "maps").write_text(f"7f00-7f01 r--s 0 08:01 5   {(link / 'a.bin').resolve()}\n")

    assert owner.item(link).kept_because == "python (PID 7) has it open"


def test_an_abandoned_download_goes_unless_it_is_wanted_or_being_resumed(owner, monkeypatch):
    def fill_the_disk(self, partial, file):
        partial.append(A[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    owner.site.publish({"a.bin": A})
    monkeypatch.setattr(download.Download, "_complete", fill_the_disk)
    owner.site.refusal(file="a.bin")
    owner.declare(chat={"file": "a.bin"})
    assert [item.used_by for item in owner.items()] == [("chat",)]
    owner.declare()
    (lock,) = owner.site.home.glob("hub/.locks/*/*")
    with lock.open() as theirs:
        fcntl.flock(theirs, fcntl.LOCK_EX)
        assert "another program is downloading" in owner.prune().failures[0].summary

    assert [item.freed_bytes for item in owner.prune().deleted] == [100]
    assert owner.blobs() == set()


def test_no_link_is_followed_out_of_a_build_and_only_builds_are_deleted(owner, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/file").touch()
    build = owner.build("fork-v1-0123456789")
    (build / "lib").symlink_to(tmp_path / "mine")
    copy = owner.build("fork-v1-0123456789.bak")
    (build.parent / "linked-0123456789").symlink_to(tmp_path / "mine")

    assert [item.path for item in owner.prune().deleted] == [str(build)]
    assert (tmp_path / "mine/file").exists()
    assert copy.exists()


def test_the_package_cache_goes_with_an_environment_and_counts_their_files_once(owner):
    cache = owner.host.paths.root / "var/cache/hostctl/uv"
    cache.mkdir(parents=True)
    builds = [owner.build(f"vllm-{number}-0123456789") for number in (1, 2)]
    for build, content in zip(builds, (A, B), strict=True):
        (build / "pyvenv.cfg").touch()
        (cache / build.name).write_bytes(content)
        os.link(cache / build.name, build / "torch.so")
    owner.declare(old={"args": [f"{builds[0]}/bin/server"]}, new={"args": [f"{builds[1]}/bin/server"]})
    assert not any(item.prunable for item in owner.items())
    owner.declare(new={"args": [f"{builds[1]}/bin/server"]})

    assert sum(item.freed_bytes for item in owner.prune().deleted) == len(A + b"program")
    assert (builds[1] / "torch.so").read_bytes() == B
    assert list(cache.parent.iterdir()) == []


def test_nothing_is_deleted_beyond_the_plan_or_while_the_host_is_busy_or_in_doubt(owner, link):
    host = owner.host
    assert owner.prune(["/another/item"]).deleted == ()
    with host_lock(host.context, "deploy", "you"), pytest.raises(Refused, match="busy"):
        owner.prune()
    with pytest.raises(Refused, match="not mounted"):
        owner.prune(mounts=(str(host.paths.root),))
    host.systemd.unit("hostctl-prepare-*.service").state = "active"
    with pytest.raises(Refused, match="a download or a build is under way"):
        owner.prune()
    host.systemd.unit("hostctl-prepare-*.service").state = "inactive"
    (host.paths.generations / "chat").mkdir(parents=True)
    (host.paths.generations / "chat/1.json").write_text("{")
    with pytest.raises(Unknown):
        owner.prune([str(link)])

    assert owner.blobs() == {A}


def test_a_cut_at_any_deletion_leaves_nothing_that_passes_for_whole(owner, link, monkeypatch):
    keys = {"file": "a.bin", "extra_files": ["notes.txt"]}
    owner.site.fetch(**keys)
    artifact = owner.site.artifact(**keys)
    build = owner.build("fork-v1-0123456789")
    unlink = os.unlink
    left = []

    def unlink_until_cut(path, **options):
        if "provisional" in str(path):
            return unlink(path)
        if left == [0]:
            left.clear()
            raise Cut
        if left:
            left[0] -= 1
        return unlink(path, **options)

    monkeypatch.setattr(os, "unlink", unlink_until_cut)
    cuts = 0
    # Each run gets further than the last, from where that one was cut.
    while owner.items():
        left[:] = [1]
        try:
            owner.prune()
        except Cut:
            cuts += 1
        left.clear()
        if link.is_symlink() or owner.site.is_met(artifact):
            assert ((link / "a.bin").read_bytes(), (link / "notes.txt").read_bytes()) == (A, NOTES)
        assert all(file.exists() for file in owner.site.home.glob("hub/*/snapshots/*/*"))
        assert (build / "bin/server").exists() or not (build / ".hostctl-built").exists()
        assert cuts < 30

    assert cuts >= 5
    assert (owner.blobs(), build.exists()) == (set(), False)
    settle_provisional_events(owner.host.paths)
    assert "cut off" in owner.host.events()[0]["error"]
