import errno
import os
import stat
from pathlib import Path

import pytest

from hostctl.errors import HostctlError
from hostctl.inventory.editing.pending_edit import PendingEdit
from hostctl.inventory.editing.text_file import TextFile

OLD = "state: enabled\n"
NEW = "state: off\n"
COLLEAGUE = (4321, 4322)


@pytest.fixture
def path(tmp_path):
    """A file alone in its folder, under a umask that makes new files readable by all."""
    (tmp_path / "vars").mkdir()
    path = tmp_path / "vars/box.yml"
    path.write_text(OLD)
    umask = os.umask(0o022)
    yield path
    os.umask(umask)


def edited(path):
    file = TextFile.read(path)
    file.text = NEW
    return file


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def owner(path):
    return path.stat().st_uid, path.stat().st_gid


def test_the_copy_of_a_private_file_is_private_from_its_creation(path, monkeypatch):
    path.chmod(0o600)
    real_open = os.open
    modes = []

    def watched_open(*arguments):
        descriptor = real_open(*arguments)
        modes.append(stat.S_IMODE(os.fstat(descriptor).st_mode))
        return descriptor

    monkeypatch.setattr(os, "open", watched_open)
    edited(path).save()

    assert modes == [0o600]
    assert (path.read_text(), mode(path)) == (NEW, 0o600)


@pytest.mark.parametrize(("holder", "step"), [(os, "fsync"), (os, "fchmod"), (Path, "replace")])
@pytest.mark.parametrize(
    ("error", "raised"),
    [(OSError(errno.ENOSPC, "No space left on device"), HostctlError), (KeyboardInterrupt(), KeyboardInterrupt)],
    ids=["full-disk", "ctrl-c"],
)
def test_a_failed_write_leaves_the_file_as_it_was_and_no_copy(path, monkeypatch, holder, step, error, raised):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(holder, step, fail)
    with pytest.raises(raised):
        edited(path).save()

    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == OLD


@pytest.mark.parametrize("permissions", [0o600, 0o640, 0o664, 0o755], ids=oct)
def test_an_edit_and_its_undoing_keep_the_owner_and_the_mode(path, permissions):
    if os.geteuid() == 0:
        os.chown(path, *COLLEAGUE)
    else:
        os.chown(path, -1, max(os.getgroups(), default=-1))
    path.chmod(permissions)
    before = owner(path)
    file = edited(path)

    file.save()
    assert (path.read_text(), owner(path), mode(path)) == (NEW, before, permissions)
    file.restore()
    assert (path.read_text(), owner(path), mode(path)) == (OLD, before, permissions)


def test_a_file_whose_owner_cannot_be_copied_is_written_where_it_is(path, monkeypatch):
    """It simulates a user who is not root, and edits a colleague's file."""
    real_fstat = os.fstat

    def fstat_of_another_user(descriptor):
        fields = list(real_fstat(descriptor))
        fields[stat.ST_UID] += 1
        return os.stat_result(fields)

    def refuse(*arguments):
        raise PermissionError

    monkeypatch.setattr(os, "fstat", fstat_of_another_user)
    monkeypatch.setattr(os, "fchown", refuse)
    inode = path.stat().st_ino

    edited(path).save()

    assert (path.read_text(), path.stat().st_ino) == (NEW, inode)
    assert list(path.parent.iterdir()) == [path]


def test_a_read_only_file_is_refused_even_for_root(path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *arguments: True)  # That is root's answer.
    path.chmod(0o444)

    with pytest.raises(HostctlError, match=r"box\.yml is read-only; make it writable"):
        edited(path).save()

    assert (path.read_text(), list(path.parent.iterdir())) == (OLD, [path])


def test_a_new_file_follows_the_umask_and_undoing_removes_it(path):
    path.unlink()
    file = edited(path)

    file.save()
    assert (path.read_text(), mode(path)) == (NEW, 0o644)
    file.restore()
    assert not path.exists()


def test_a_file_that_was_edited_meanwhile_is_not_overwritten(path):
    file = edited(path)
    path.write_text("mine: 1\n")

    with pytest.raises(HostctlError, match="edited meanwhile"):
        file.save()

    assert path.read_text() == "mine: 1\n"


def test_an_edit_of_several_files_saves_all_or_none(path):
    locked = path.with_name("locked.yml")
    locked.write_text(OLD)
    locked.chmod(0o444)
    edit = PendingEdit()
    edit.set_key(path, ["port"], 9000)
    edit.set_key(locked, ["port"], 9000)

    with pytest.raises(HostctlError, match="read-only"):
        edit.save()

    assert (path.read_text(), locked.read_text()) == (OLD, OLD)
