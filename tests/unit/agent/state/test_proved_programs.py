"""A program that is rebuilt in place is noticed, until a start proves it."""

import os
import shutil

import pytest

from hostctl.agent.messages.change import StepKind
from hostctl.agent.services.observe import observe_services
from tests.unit.agent.fake_host import own


@pytest.fixture
def program(fake_host, tmp_path):
    folder = tmp_path / "build"
    folder.mkdir()
    (folder / "libggml.so.1").write_text("library")
    (folder / "server").write_text("first")
    (folder / "server").chmod(0o755)
    assert not fake_host.apply((StepKind.START, own("a", program=str(folder / "server")))).error
    return folder / "server"


def observe(host, program):
    return observe_services(host.context, [own("a", program=str(program))], {})["a"]


def rewrite(file, text):
    file.write_text(text)
    os.utime(file, (1, 1))


@pytest.mark.parametrize(("name", "text"), [("server", "other"), ("libggml.so.1", "a longer library")])
def test_a_new_build_is_noticed_until_it_is_proved(fake_host, program, name, text):
    assert not observe(fake_host, program).program_changed

    rewrite(program.with_name(name), text)

    state = observe(fake_host, program)
    assert state.program_changed
    assert state.remarks == ("its program has changed since it was proved. Run `hostctl restart a`",)
    fake_host.apply((StepKind.RESTART, own("a", program=str(program))))
    assert not observe(fake_host, program).program_changed


def test_the_same_bytes_and_a_missing_program_are_no_new_build(fake_host, program):
    rewrite(program, "first")
    assert not observe(fake_host, program).program_changed
    shutil.rmtree(program.parent)
    assert not observe(fake_host, program).program_changed


def test_what_an_older_hostctl_proved_is_watched_from_the_next_change(fake_host, program):
    shutil.rmtree(fake_host.paths.state / "programs")
    assert not observe(fake_host, program).program_changed

    fake_host.apply()
    rewrite(program, "second")
    fake_host.apply()

    assert observe(fake_host, program).program_changed
