"""Copying a model, with the real agent at both ends and two folders for the hosts' disks."""

import os
import stat
from dataclasses import replace

import pytest

from hostctl.agent.main import answer
from hostctl.agent.messages.codec import encode
from hostctl.agent.messages.copies import WRITE_PIECE, FileFacts, FileList
from hostctl.agent.prepare import copies
from hostctl.agent.protocol import Envelope
from hostctl.errors import HostctlError, Unreadable
from hostctl.inventory.model.fleet import Host, Model
from hostctl.inventory.model.host_settings import Connection
from hostctl.moving import model_copy
from hostctl.transport.base import Transport
from hostctl.transport.wire import unpack_reply

WEIGHTS = bytes(range(250))


class Link(Transport):
    def __init__(self):
        self.written = []
        self.on_write = lambda piece: piece

    def ask(self, host, call, request, **options):
        if call is WRITE_PIECE:
            request = self.on_write(request)
            self.written.append(request.offset)
        return unpack_reply(call, answer(Envelope(call.name, call.module, encode(request))))


@pytest.fixture
def copier(monkeypatch):
    monkeypatch.setattr(model_copy, "PIECE_BYTES", 100)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr("hostctl.agent.main.send", lambda response: True)
    source, target = (Host(name=name, connection=Connection(address=name)) for name in ("near", "far"))
    return model_copy.ModelCopier(Link(), source, target, str(os.geteuid()))


def copy(copier, source, target):
    lines = []
    copier.copy(copier.plan(Model(path=str(source)), Model(path=str(target))), lines.append)
    return lines


@pytest.mark.parametrize(
    ("mode", "is_reachable", "expected"), [(0o644, True, 0o644), (0o640, True, 0o600), (0o644, False, 0o600)]
)
def test_a_private_model_stays_private_on_a_host_that_lacks_its_owner(
    copier, tmp_path, monkeypatch, mode, is_reachable, expected
):
    (tmp_path / "m.gguf").write_bytes(WEIGHTS)
    (tmp_path / "m.gguf").chmod(mode)
    tmp_path.chmod(0o700)
    if is_reachable:
        monkeypatch.setattr(copies, "_can_anyone_reach", lambda file: True)
    planned = copier.plan(Model(path=str(tmp_path / "m.gguf")), Model(path=str(tmp_path / "far.gguf")))
    (file,) = planned.files
    strangers = replace(file, original=replace(file.original, owner="no-such-user", group="no-such-group"))

    copier.copy(replace(planned, files=(strangers,)), print)

    assert stat.S_IMODE((tmp_path / "far.gguf").stat().st_mode) == expected


def test_every_part_arrives_with_its_mode_and_a_copy_that_was_cut_goes_on(copier, tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "_can_anyone_reach", lambda file: True)
    names = ["m-00001-of-00002.gguf", "m-00002-of-00002.gguf"]
    for name in names:
        (tmp_path / name).write_bytes(WEIGHTS)
        (tmp_path / name).chmod(0o640)
    far = tmp_path / "far/models"

    def cut_the_link(piece):
        if piece.offset == 200:
            raise Unreadable("the link was lost")
        return piece

    copier.transport.on_write = cut_the_link
    with pytest.raises(HostctlError, match="far: the link was lost"):
        copy(copier, tmp_path / names[0], far / names[0])
    assert not (far / names[0]).exists()

    copier = replace(copier, transport=Link())
    lines = copy(copier, tmp_path / names[0], far / names[0])

    assert copier.transport.written == [200, 0, 100, 200]
    assert {file.name: (file.read_bytes(), file.stat().st_mode & 0o777) for file in far.iterdir()} == dict.fromkeys(
        names, (WEIGHTS, 0o640)
    )
    assert any(line.endswith("(100%)") for line in lines)


def test_a_folder_arrives_with_what_its_links_lead_to(copier, tmp_path):
    (tmp_path / "model/inner").mkdir(parents=True)
    (tmp_path / "blob").write_bytes(WEIGHTS)
    (tmp_path / "model/inner/weights").symlink_to(tmp_path / "blob")
    (tmp_path / "model/empty").touch()

    copy(copier, tmp_path / "model", tmp_path / "far")

    assert (tmp_path / "far/inner/weights").read_bytes() == WEIGHTS
    assert (tmp_path / "far/empty").read_bytes() == b""


def test_a_copy_that_was_damaged_on_its_way_is_deleted(copier, tmp_path):
    (tmp_path / "m.gguf").write_bytes(WEIGHTS)
    copier.transport.on_write = lambda piece: replace(piece, data="B" + piece.data[1:])

    with pytest.raises(HostctlError, match="another checksum"):
        copy(copier, tmp_path / "m.gguf", tmp_path / "far/m.gguf")
    assert list((tmp_path / "far").iterdir()) == []


def test_another_file_of_the_same_name_and_size_is_not_taken_for_the_model(copier, tmp_path):
    (tmp_path / "m.gguf").write_bytes(WEIGHTS)
    planned = copier.plan(Model(path=str(tmp_path / "m.gguf")), Model(path=str(tmp_path / "m.gguf")))
    (tmp_path / "theirs").write_bytes(WEIGHTS[::-1])
    elsewhere = replace(planned, files=(replace(planned.files[0], path=str(tmp_path / "theirs")),))

    with pytest.raises(HostctlError, match="overwrites none"):
        copier.copy(elsewhere, print)
    assert (tmp_path / "theirs").read_bytes() == WEIGHTS[::-1]


@pytest.fixture
def links_are_another_users(monkeypatch):
    real_fstat = os.fstat

    def fstat(descriptor):
        status = real_fstat(descriptor)
        if not stat.S_ISLNK(status.st_mode):
            return status
        fields = list(status)
        fields[stat.ST_UID] += 1
        return os.stat_result(fields)

    monkeypatch.setattr(os, "fstat", fstat)


@pytest.mark.usefixtures("links_are_another_users")
@pytest.mark.parametrize("leads_to", ["private", "private/notes"])
def test_a_users_link_to_what_is_not_theirs_is_not_read(copier, tmp_path, leads_to):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/notes").write_bytes(WEIGHTS)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/weights").write_bytes(WEIGHTS)
    planned = copier.plan(Model(path=str(tmp_path / "model")), Model(path=str(tmp_path / "far")))
    (tmp_path / "model/weights").unlink()
    (tmp_path / "model/weights").symlink_to(tmp_path / leads_to)

    with pytest.raises(HostctlError, match=r"near: .*weights is a user's link"):
        copy(copier, tmp_path / "model", tmp_path / "far")
    with pytest.raises(HostctlError, match=r"near: .*weights is a user's link"):
        copier.copy(planned, print)
    assert not (tmp_path / "far").exists()


@pytest.mark.usefixtures("links_are_another_users")
def test_nothing_is_written_through_a_users_link_to_a_folder_that_is_not_theirs(copier, tmp_path):
    (tmp_path / "m.gguf").write_bytes(WEIGHTS)
    (tmp_path / "private").mkdir()
    (tmp_path / "far").symlink_to(tmp_path / "private")

    with pytest.raises(HostctlError, match=r"far: .*far is a user's link"):
        copy(copier, tmp_path / "m.gguf", tmp_path / "far/models/m.gguf")
    assert list((tmp_path / "private").iterdir()) == []


def test_a_listed_file_that_is_outside_the_model_is_refused(copier, monkeypatch):
    listed = FileList((FileFacts(path="/models/other/x", size=1, mode=0o644, owner=None),))
    monkeypatch.setattr(copier.transport, "ask", lambda *call, **options: listed)

    with pytest.raises(HostctlError, match="near lists /models/other/x, which is not in /models/m"):
        copier.plan(Model(path="/models/m"), Model(path="/models/m"))
