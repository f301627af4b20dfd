"""A build whose sources have renamed the program that a service runs."""

from hostctl.agent.messages.artifacts import Artifact, GitBuild
from hostctl.agent.prepare.state import BUILT_MARKER


def test_the_newer_name_stands_in_for_the_older(site, tmp_path):
    (tmp_path / BUILT_MARKER).touch()
    (tmp_path / "ggml-rpc-server").write_text("the worker")
    names = {"program": str(tmp_path / "rpc-server"), "renamed_program": str(tmp_path / "ggml-rpc-server")}
    build = GitBuild(url="u", ref="v1", args=(), env={}, folder=str(tmp_path), vendors=(), **names)
    artifact = Artifact(id="a", name="a", source=build, services=("s",))

    assert site.run_job(artifact).failure is None

    assert site.is_met(artifact)
    assert (tmp_path / "rpc-server").read_text() == "the worker"
