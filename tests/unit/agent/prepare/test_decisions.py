"""The pure parts of preparing: lists of checksums, names, plans, and following a host whose link drops."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostctl import engines
from hostctl.agent.prepare import checksums, images, progress, uv
from hostctl.deploy import prepare
from hostctl.deploy.plan.artifacts import action_of, needs_of
from hostctl.errors import Unreadable
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.model.fleet import Connection
from hostctl.transport.command_line import Unreachable

A, B = "a" * 64, "b" * 64
SPELLINGS = ["{sum}  {name}", "{sum} *{name}", "{sum}\t./{name}", "SHA256 ({name}) = {sum}", "{sum}  C:\\out\\{name}"]
names = st.text("ab1 ()_é-=*", max_size=8).map("m{}.gguf".format)
digests = st.binary(min_size=32, max_size=32).map(bytes.hex)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.dictionaries(names, digests, min_size=1, max_size=3),
    st.sampled_from(SPELLINGS),
    st.sampled_from(["\n", "\r\n", "\r\n\r\n", " \n# comment\n"]),
    st.sampled_from([str.lower, str.upper]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path_factory, listed, spelling, line_end, case, encoding):
    text = "".join(spelling.format(sum=case(digest), name=name) + line_end for name, digest in listed.items())
    (path := tmp_path_factory.getbasetemp() / "SUMS").write_bytes(text.encode(encoding))
    assert checksums.match(checksums.read_list(path), "", list(listed)) == listed


def test_a_name_is_never_given_another_files_checksum():
    assert checksums.match({"q4/m": A, "q6/m": B}, "", ["q6/m"]) == {"q6/m": B}
    assert checksums.match({"q4/m": A, "q6/m": B}, "", ["m"]) == {}
    assert checksums.match({"m": A}, "q4", ["q4/m", "q6/m"]) == {"q4/m": A}
    assert checksums.match(checksums.parse(A), "", ["m"]) == {"m": A}
    with pytest.raises(ValueError, match="line 2 gives m a second"):
        checksums.parse(f"{A}  m\n{B}  ./m")


@pytest.mark.parametrize("image", ["registry.example.org/a/b:1", "localhost/a", "hub:5000/a@sha256:00"])
def test_only_a_short_name_means_docker_hub(image):
    assert images.with_registry(image) == image
    assert images.with_registry("lmsysorg/sglang:v0.5") == "docker.io/lmsysorg/sglang:v0.5"
    assert images.with_registry("ubuntu:24.04") == "docker.io/ubuntu:24.04"


def test_uv_is_looked_for_where_the_runtimes_packages_are():
    given = ["--torch-backend=auto", "--index-url", "https://x", "--index-strategy", "y", "-f", "/w", "--no-index"]
    assert uv.sources(given) == ["--extra-index-url=https://x", "--find-links=/w", "--no-index"]


def test_a_failed_build_is_shown_from_its_first_error():
    lines = [f"[{n}%] Building error.cpp.o" for n in range(40)]
    assert progress.excerpt([*lines, "a.c:1: error: no", *lines])[0] == "a.c:1: error: no"
    assert progress.excerpt(lines)[-1] == lines[-1]


def host_with(**services):
    variables = {
        "hostctl_runtimes": {"fork": {"engine": "command", "git": "https://me@example.org/fork", "ref": "v1"}},
        "hostctl_models": {"hub": {"hf": "org/repo"}, "plain": {"path": "/m"}},
        "hostctl_services": {name: {"state": "enabled", "runtime": "fork"} | keys for name, keys in services.items()},
    }
    return HostBuilder("h", variables, {}, engines.NAMES).build(Connection(address="h"))


def test_what_services_share_is_prepared_once_and_a_login_is_not_shown():
    host = host_with(a={"model": "hub"}, b={"model": "plain"}, c={"state": "retired"}, d={"managed": False})
    needs = needs_of(host, host.services.values())
    assert {need["label"]: need["services"] for need in needs} == {"runtime fork": ["a", "b"], "model hub": ["a"]}
    assert action_of(needs[0]).startswith("build https://***@example.org/fork at v1 in /opt/hostctl/runtimes/fork-v1-")


def follow(*replies):
    left, starts = list(replies), []

    def call(_, request):
        starts.append(request["start"] is not None)
        if (state := left.pop(0)) == "lost":
            raise Unreachable("unreachable.")
        return {"jobs": {"x": {"state": state}}}

    return prepare.prepare(host_with(), [], call, lambda jobs: None, author=None, wait_s=1)["x"]["state"], starts


def test_a_link_that_comes_back_is_followed_again(monkeypatch):
    monkeypatch.setattr(prepare.time, "sleep", lambda _: None)
    assert follow("running", "lost", "lost", "failed") == ("failed", [True, False, False, False])
    assert follow("lost", "done") == ("done", [True, True])
    monkeypatch.setattr(prepare, "RECONNECT_FOR_S", 0)
    with pytest.raises(Unreadable, match="What has begun goes on"):
        follow("running", "lost")
