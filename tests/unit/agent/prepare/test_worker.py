"""Whole and broken downloads, and checksums."""

import hashlib
import json
import random
import shutil
import struct
from pathlib import Path

import huggingface_hub
import pytest

from hostctl.agent.prepare import download

TOKEN = "hf_s3cr3t"


def gguf(seed=0, parts=1):
    def text(value):
        return struct.pack("<Q", len(value)) + value

    keys = text(b"general.architecture") + struct.pack("<I", 8) + text(b"llama")
    keys += text(b"split.count") + struct.pack("<IH", 2, parts)
    header = b"GGUF" + struct.pack("<IQQ", 3, 1, 2) + keys + text(b"t%d" % seed) + struct.pack("<IQIQ", 1, 2048, 0, 0)
    return header + bytes(-len(header) % 32) + random.Random(seed).randbytes(8192)


def safetensors(seed):
    header = json.dumps({f"t{seed}": {"dtype": "U8", "shape": [4096], "data_offsets": [0, 4096]}}).encode()
    return struct.pack("<Q", len(header)) + header + random.Random(seed).randbytes(4096)


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def sums(files):
    return "".join(f"{sha256(content)}  {name}\n" for name, content in files.items()).encode()


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


MODEL = gguf()
SPLIT = {f"Q8 0/m-0000{part}-of-00002.gguf": gguf(part, parts=2) for part in (1, 2)}
FIRST = min(SPLIT)
SHARDS = {f"model-0000{part}-of-00002.safetensors": safetensors(part) for part in (1, 2)}
CHECKPOINT = {"config.json": b"{}", "tokenizer.json": b"[]", "docs/empty": b"", **SHARDS}


def test_one_file_and_a_split_gguf_come_without_the_rest(site):
    site.publish({"m.gguf": MODEL, "other.gguf": gguf(9), **SPLIT})
    assert contents(site.fetch(file="m.gguf")) == {"m.gguf": MODEL}
    assert contents(site.fetch(file=FIRST)) == {"m.gguf": MODEL, **SPLIT}


def test_hugging_faces_own_client_reads_the_cache_wherever_it_is_mounted(site):
    commit = site.publish(CHECKPOINT)
    place = site.fetch().relative_to(site.home)
    moved = site.home.rename(site.folder / "moved")

    snapshot = huggingface_hub.snapshot_download("org/repo", cache_dir=moved / "hub", local_files_only=True)

    assert Path(snapshot).name == commit
    assert contents(Path(snapshot)) == contents(moved / place) == CHECKPOINT
    assert huggingface_hub.scan_cache_dir(moved / "hub").warnings == []


def test_what_that_client_downloaded_is_used_where_it_is_even_after_the_branch_has_moved(site):
    site.publish({"m.gguf": MODEL})
    options = {"cache_dir": site.home / "hub", "endpoint": site.endpoint, "token": False}
    theirs = Path(huggingface_hub.hf_hub_download("org/repo", "m.gguf", **options))
    site.publish({"m.gguf": gguf(1)})
    site.requests()

    assert (site.fetch(file="m.gguf", sha256=sha256(MODEL)) / "m.gguf").samefile(theirs)
    assert site.requests() == []


def test_a_whole_snapshot_is_used_when_the_hub_is_down_and_a_part_of_one_is_not(site):
    site.publish(CHECKPOINT)
    snapshot = site.fetch().resolve()
    shutil.rmtree(site.home / "hostctl")
    site.faults(status=503)

    assert "used as they are" in site.run_job(site.artifact()).warnings[0]
    assert [place.resolve() for place in site.served()] == [snapshot]

    (snapshot / max(SHARDS)).unlink()
    assert "answers 503" in site.refusal()


def test_revisions_sit_side_by_side_and_share_their_files(site):
    first = site.publish(CHECKPOINT, "v1")
    site.publish(CHECKPOINT | {"tokenizer.json": b"[2]"})
    old = site.fetch(revision=first)
    site.requests()

    assert (site.fetch() / "tokenizer.json").read_bytes() == b"[2]"
    assert site.requests("/bytes/") == []
    assert contents(old) == CHECKPOINT
    assert site.fetch(revision="v1").samefile(old)


def test_a_missing_shard_comes_again_from_the_same_commit_and_an_edited_config_stays(site):
    site.publish(CHECKPOINT)
    place = site.fetch()
    site.publish(CHECKPOINT | {max(SHARDS): safetensors(7)})
    (place / max(SHARDS)).resolve().unlink()
    (place / min(SHARDS)).write_bytes(SHARDS[min(SHARDS)][:100])
    (place / "config.json").write_text('{"edited": 1}')
    assert not site.is_met(site.artifact())

    assert contents(site.fetch()) == CHECKPOINT | {"config.json": b'{"edited": 1}'}


def test_weights_that_were_altered_in_the_cache_are_refused_unless_that_is_overruled(site):
    site.publish({"m.gguf": MODEL})
    (site.fetch(file="m.gguf") / "m.gguf").write_bytes(MODEL[:-4] + b"edit")
    assert "m.gguf has changed since it was downloaded" in site.refusal(file="m.gguf")
    assert (site.fetch(file="m.gguf", ignore=["model-damaged"]) / "m.gguf").read_bytes().endswith(b"edit")


def test_a_download_that_is_cut_resumes_where_it_stopped(site):
    site.publish({"m.gguf": MODEL})
    site.faults(cut_at=3000)
    assert contents(site.fetch(file="m.gguf")) == {"m.gguf": MODEL}
    last = len(MODEL) - 1
    assert [asked["range"] for asked in site.requests("/bytes/")] == [None, f"bytes=3000-{last}", f"bytes=6000-{last}"]


def test_a_huge_file_comes_in_several_answers(site, monkeypatch):
    monkeypatch.setattr(download, "LONGEST_RANGE_BYTES", 5000)
    site.publish({"m.gguf": MODEL})
    assert contents(site.fetch(file="m.gguf")) == {"m.gguf": MODEL}
    assert [asked["range"] for asked in site.requests("/bytes/")] == ["bytes=0-4999", f"bytes=5000-{len(MODEL) - 1}"]


@pytest.mark.parametrize("afterwards", ["sound", "spoilt", "no ranges"])
def test_a_download_that_gives_up_is_not_served_and_the_next_one_finishes_it(site, monkeypatch, afterwards):
    monkeypatch.setattr(download, "PATIENCE_S", 0.001)
    site.publish(SPLIT)
    site.faults(cut_at=3000, no_ranges=True)
    assert "Run this again, and it resumes" in site.refusal(file=FIRST)
    assert site.served() == []
    (partial,) = site.home.glob("hub/*/blobs/*")
    if afterwards == "spoilt":
        partial.write_bytes(bytes(3000))
    site.faults(no_ranges=afterwards == "no ranges")
    site.requests()

    assert contents(site.fetch(file=FIRST)) == SPLIT
    assert site.requests("/bytes/")[0]["range"].startswith("bytes=3000-")


@pytest.mark.parametrize(
    ("faults", "model", "message"),
    [
        ({"instead": "page"}, {"file": "m.gguf"}, "m.gguf: a web page came in its place"),
        ({"instead": "noise"}, {"file": "m.gguf"}, "m.gguf: what came differs from the hub's own checksum"),
        ({"status": 200}, {"file": "m.gguf"}, "does not answer as a Hugging Face hub does"),
        ({"status": 502}, {"file": "m.gguf"}, "answers 502"),
        ({"token": TOKEN}, {"file": "m.gguf"}, "org/repo is gated, and there is no token"),
        ({"token": TOKEN}, {"file": "m.gguf", "token": "hf_other"}, "gated, and the token was refused"),
        ({}, {"file": "m.gguf", "token": "hf_a\nb"}, "token has a space or a foreign character"),
        ({}, {"file": "page.gguf"}, "page.gguf: "),
        ({}, {"file": "M.gguf"}, "has no M.gguf at revision main. Did you mean m.gguf?"),
        ({}, {"file": FIRST}, "has no Q8 0/m-00002-of-00002.gguf"),
        ({}, {"file": "m.gguf", "revision": "v9"}, "org/repo has no revision v9"),
        ({}, {"file": "m.gguf", "checksums": "SUMS"}, "has no SUMS"),
        ({}, {"hf": "org/typo"}, "Check the name; if the repository is private, set hostctl_hf_token"),
        ({}, {}, "holds GGUF files. Choose one with `quant` or `file`"),
    ],
)
def test_a_bad_download_is_refused_with_its_cause(site, faults, model, message):
    site.publish({"m.gguf": MODEL, "page.gguf": b"<!DOCTYPE html>" * 100, FIRST: SPLIT[FIRST]})
    site.faults(**faults)
    assert message in site.refusal(**model)
    assert site.served() == []


@pytest.mark.parametrize("saved_by_login", [False, True])
def test_the_token_goes_to_the_hub_alone_and_is_never_printed(site, capsys, saved_by_login):
    site.publish(CHECKPOINT)
    site.faults(token=TOKEN)
    if saved_by_login:
        site.home.mkdir()
        (site.home / "token").write_text(f"{TOKEN}\r\n")

    site.fetch(token=None if saved_by_login else TOKEN)

    seen = {("/bytes/" in asked["path"], asked["token"]) for asked in site.requests()}
    assert seen == {(True, None), (False, f"Bearer {TOKEN}")}
    assert TOKEN not in capsys.readouterr().out


def test_a_checksum_that_the_hub_contradicts_is_refused_before_the_download(site):
    site.publish({"m.gguf": MODEL, "SHA256SUMS": sums({"m.gguf": b"other"})})
    assert "SHA256SUMS says" in site.refusal(file="m.gguf", checksums="SHA256SUMS")
    assert "m.gguf at commit" in site.refusal(file="m.gguf", sha256="0" * 64)
    assert site.requests("/bytes/") == site.served() == []


def test_a_download_is_not_read_again_to_verify_it(site, capsys):
    site.publish(SPLIT | {"SHA256SUMS": sums(SPLIT)})
    site.fetch(file=FIRST, checksums="SHA256SUMS", sha256=sha256(SPLIT[FIRST]))
    assert "verifying" not in capsys.readouterr().out


def test_a_full_disk_is_found_before_the_download_and_can_be_overruled(site, monkeypatch):
    site.publish({"m.gguf": MODEL})
    real = shutil.disk_usage(site.folder)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: real._replace(free=len(MODEL)))
    assert "Make room" in site.refusal(file="m.gguf")
    assert site.requests("/resolve/") == []
    site.fetch(file="m.gguf", ignore=["disk-space"])


@pytest.fixture
def on_disk(site):
    for name, content in {**SPLIT, "Q8 0/SUMS": sums(SPLIT)}.items():
        (site.folder / name).parent.mkdir(exist_ok=True)
        (site.folder / name).write_bytes(content)
    return {"path": str(site.folder / FIRST), "checksums": "SUMS"}


def test_a_path_model_is_read_once_and_again_only_where_it_has_changed(site, on_disk, capsys):
    site.fetch(**on_disk)
    assert capsys.readouterr().out.count("verifying") == 2
    damaged = site.folder / max(SPLIT)
    damaged.write_bytes(SPLIT[FIRST])

    assert f"the checksum of {damaged} is {sha256(SPLIT[FIRST])}" in site.refusal(**on_disk)
    assert capsys.readouterr().out.count("verifying") == 1
    assert damaged.read_bytes() == SPLIT[FIRST]


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        (sums({FIRST: SPLIT[FIRST]}), "SUMS has no checksum for m-00002-of-00002.gguf"),
        (b"", "SUMS has no checksum for m-00001-of-00002.gguf"),
        (b"<html>", "line 1 is not a SHA-256 checksum"),
        (sums(SPLIT).decode().encode("utf-16"), "is not UTF-8 text"),
        (b"\n" * (5 << 20), "over the limit of 4 MiB"),
    ],
    ids=["a part", "empty", "a page", "utf-16", "huge"],
)
def test_a_list_that_does_not_vouch_for_the_model_is_refused(site, on_disk, listing, message):
    (site.folder / "Q8 0/SUMS").write_bytes(listing)
    assert message in site.refusal(**on_disk)


def test_a_folder_is_held_to_its_list(site, on_disk):
    folder = str(site.folder / "Q8 0")
    site.fetch(path=folder, checksums="SUMS")
    assert "is a folder" in site.refusal(path=folder, sha256="0" * 64)
    assert "does not exist" in site.refusal(path=f"{folder}/none.gguf", sha256="0" * 64)
