import pytest

from hostctl.agent.errors import AgentError
from hostctl.agent.prepare import toolkits


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The packages that get installed, on a host without AMD's own source, for a project that needs ROCm 6.1."""
    lists = tmp_path / "ggml/src/ggml-hip/CMakeLists.txt"
    lists.parent.mkdir(parents=True)
    lists.write_text("if (${hip_VERSION} VERSION_LESS 6.1)\n")
    packages = []

    def install(job, *choices):
        if "hipcc" not in choices[-1]:
            raise AgentError("apt cannot supply them")
        packages.extend(choices[-1])

    monkeypatch.setattr(toolkits, "install_packages", install)
    return packages


def test_a_distributions_rocm_that_is_too_old_is_not_installed(tmp_path, monkeypatch, installed):
    monkeypatch.setattr(toolkits, "offered_version", lambda _: "5.2.3")
    with pytest.raises(AgentError, match=r"needs ROCm 6\.1, and the distribution has 5\.2\.3"):
        toolkits.install_toolkit(None, "amd", tmp_path)
    assert installed == []


def test_one_that_is_new_enough_is(tmp_path, monkeypatch, installed):
    monkeypatch.setattr(toolkits, "offered_version", lambda _: "6.1.2")
    toolkits.install_toolkit(None, "amd", tmp_path)
    assert "hipcc" in installed
