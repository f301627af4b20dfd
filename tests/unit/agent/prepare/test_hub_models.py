"""Quants, the hub's limit, and caches that Hugging Face's own client has written or logged in to."""

import os
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub.utils import _auth, _shared_blobs

from hostctl.agent.headers.model import describe_path
from hostctl.agent.prepare.fetched_blobs import fetched_blobs
from hostctl.agent.services.model_cache import reopen_after_login
from tests.unit.agent.prepare.test_worker import CHECKPOINT, MODEL, TOKEN, contents, gguf, sha256

PARTS = {f"Q6_K/m-Q6_K-0000{part}-of-00002.gguf": gguf(part, parts=2) for part in (1, 2)}
PROJECTOR = {"mmproj-F16.gguf": gguf(7)}


def download_with_their_client(site, name):
    options = {"cache_dir": site.home / "hub", "endpoint": site.endpoint, "token": False}
    return Path(huggingface_hub.hf_hub_download("org/repo", name, **options))


@pytest.fixture
def waits(site, monkeypatch):
    slept = []
    monkeypatch.setattr(type(site.context.clock), "sleep", lambda _, seconds: slept.append(seconds))
    return slept


def test_a_quant_gets_links_for_its_model_and_projector_and_survives_the_hub_going_down(site):
    site.publish({"m-Q4_K_M.gguf": MODEL, **PARTS, **PROJECTOR})
    link = site.fetch(quant="Q6_K")

    assert contents(link) == PARTS | PROJECTOR
    assert set(describe_path(Path(f"{link}.gguf")).tensors) == {"t1", "t2"}
    assert Path(f"{link}.mmproj.gguf").read_bytes() == gguf(7)

    Path(f"{link}.gguf").unlink()
    site.faults(status=503)
    assert not site.is_met(site.artifact(quant="Q6_K"))
    assert site.fetch(quant="Q6_K") == link


def test_only_what_their_client_left_out_is_downloaded_and_recorded_as_ours(site):
    site.publish({"m-Q4_K_M.gguf": MODEL, **PROJECTOR})
    download_with_their_client(site, "m-Q4_K_M.gguf")
    site.requests()

    site.fetch(quant="default")

    assert [Path(request["path"]).name for request in site.requests("/bytes/")] == list(PROJECTOR)
    (ours,) = fetched_blobs(site.context.paths)
    assert Path(ours.path).name == sha256(gguf(7))
    Path(ours.path).unlink()
    download_with_their_client(site, "mmproj-F16.gguf")
    assert fetched_blobs(site.context.paths) == []


def test_spare_weights_are_not_added_to_a_cache_that_an_engine_filled(site):
    site.publish(CHECKPOINT | {"original/model.safetensors": MODEL, "metal/model.bin": gguf(3)})
    for name in CHECKPOINT:
        download_with_their_client(site, name)
    site.requests()
    assert contents(site.fetch()) == CHECKPOINT
    assert site.requests("/resolve/") == []


def test_a_blob_in_the_shared_store_is_sound_until_it_is_altered(site):
    site.publish({"m.gguf": MODEL})
    theirs = download_with_their_client(site, "m.gguf")
    blob = theirs.resolve()
    stored = {"blob_path": str(blob), "xet_hash": "ab" * 32, "cache_dir": site.home / "hub"}
    assert _shared_blobs.publish_blob_to_shared_store(**stored, expected_size=len(MODEL))

    site.fetch(file="m.gguf", sha256=sha256(MODEL))

    theirs.chmod(0o644)
    theirs.write_bytes(MODEL[:-1] + b"x")
    assert "has changed since" in site.refusal(file="m.gguf")


def test_a_429_is_waited_out_for_as_long_as_the_hub_says(site, waits):
    site.publish({"m.gguf": MODEL})
    site.faults(limited=["/revision/", "/tree/", *["/resolve/"] * 7])
    assert contents(site.fetch(file="m.gguf")) == {"m.gguf": MODEL}
    assert waits == [56] * 9


def test_a_limit_that_never_lifts_is_not_blamed_on_the_network(site, waits):
    site.faults(status=429)
    assert "its limit lasts over 30 minutes" in site.refusal(file="m.gguf")
    assert sum(waits) == 1800


def test_a_cache_that_a_login_closed_is_made_passable_and_its_token_stays_private(site):
    _auth._write_secret(site.home / "token", TOKEN)
    assert site.home.stat().st_mode & 0o777 == 0o700
    reopen_after_login([str(site.home)])
    assert [path.stat().st_mode & 0o777 for path in (site.home, site.home / "token")] == [0o711, 0o600]


@pytest.mark.parametrize("token_mode", [None, 0o644])
def test_a_folder_that_is_closed_for_another_reason_stays_closed(site, token_mode):
    site.home.mkdir(mode=0o700)
    if token_mode:
        (site.home / "token").touch()
        (site.home / "token").chmod(token_mode)
    reopen_after_login([str(site.home)])
    assert site.home.stat().st_mode & 0o777 == 0o700


def test_no_token_is_read_from_a_folder_that_others_can_write(site):
    site.publish({"m.gguf": MODEL})
    _auth._write_secret(site.home / "token", TOKEN)
    site.home.chmod(0o777)
    status = site.run_job(site.artifact(file="m.gguf"))
    assert "other users can write its folder" in status.warnings[0]
    assert {request["token"] for request in site.requests()} == {None}


@pytest.mark.parametrize("make_link", [os.symlink, os.link])
def test_a_download_is_not_written_through_a_link(site, make_link):
    site.publish({"m.gguf": MODEL})
    other = site.folder / "other"
    other.write_text("kept")
    blobs = site.home / "hub/models--org--repo/blobs"
    blobs.mkdir(parents=True)
    make_link(other, blobs / f"{sha256(MODEL)}.incomplete")
    assert "m.gguf in " in site.refusal(file="m.gguf")
    assert other.read_text() == "kept"
