import pytest

from hostctl.errors import HostctlError
from tests.unit.deploy.rollback.owner import failed
from tests.unit.inventory.folder import encrypted, read, write

OLD = """\
hostctl_runtimes:
  llama: {engine: llamacpp, git: "https://git.example/llama.cpp", ref: "b100"}  # pinned
hostctl_models:
  small:
    hf: org/small
    file: small.gguf
    revision: v1  # the good one
hostctl_services:
  chat:
    state: enabled
    runtime: llama
    model: small
    port: 8000
    api_key: first-key
    args:
      # Enough for a long chat.
      ctx-size: 4096   # tokens
      jinja: true
      temp: 0.5
    env: {THREADS: 4}
    unit: {Service: {Nice: 5}}
"""
CHILD = "  child: {state: disabled, extends: chat}\n"
DEFAULTS = "hostctl_service_defaults: {args: {threads: 2}}\n"
IMAGE = OLD.replace('git: "https://git.example/llama.cpp", ref: "b100"', 'image: "llama:b100"')


def edited(text, *pairs):
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return text


def test_flags_build_and_revision_go_back_with_todays_secret_and_twice_is_where_it_began(owner):
    old = OLD.replace("\n", "\r\n")
    new = edited(
        old,
        *[("b100", "b200"), ("v1", "v2"), ("4096", "8192"), ("      jinja: true\r\n", ""), ("first-", "second-")],
        *[("THREADS: 4", "THREADS: 8, MORE: x"), ("Nice: 5", "Nice: 7")],
    )
    owner.deploy(old)
    owner.deploy(new)

    assert owner.roll_back() == old.replace("first-", "second-")
    assert "inventory/host_vars/a.yml:17  chat.args.ctx-size: 8192 -> 4096" in owner.edit.lines
    assert owner.roll_back() == new


def test_a_model_that_has_left_the_inventory_is_written_back(owner):
    owner.deploy(OLD)
    owner.deploy(OLD.replace("small", "large"))

    text = owner.roll_back()

    assert "  small: {hf: org/small, file: small.gguf, revision: v1}\n" in text
    assert "model: small\n" in text
    assert "hf: org/large\n" in text


def test_a_child_gets_back_its_own_lines_and_its_parent_stays(owner):
    old = OLD + CHILD.replace("}", ", args: {ctx-size: 512, jinja: null}}")
    owner.deploy(old)
    owner.deploy(OLD + CHILD)

    assert owner.roll_back("child") == old


@pytest.mark.parametrize(
    ("base", "change", "name", "follower"),
    [
        (OLD, ("b100", "b200"), "chat", "a/child goes back too, since it shares runtime"),
        (IMAGE, ("b100", "b200"), "chat", "a/child goes back too, since it shares runtime"),
        (OLD, ("4096", "8192"), "child", "a/chat goes back too, since it shares args"),
    ],
    ids=["build", "image", "flag of its parent"],
)
def test_the_services_of_its_host_that_share_a_line_go_back_with_it(owner, base, change, name, follower):
    owner.deploy(base + CHILD)
    owner.deploy(edited(base + CHILD, change))

    assert owner.roll_back(name) == base + CHILD
    assert [each.describe() for each in owner.edit.followers] == [follower]


def test_no_edit_of_a_neighbour_is_deployed_on_the_way(owner):
    owner.deploy(OLD + CHILD)
    owner.deploy((OLD + CHILD).replace("b100", "b200"))
    owner.file.write_text(owner.file.read_text().replace("state: disabled", "state: enabled, port: 8001"))
    owner.fleet = read()

    with pytest.raises(HostctlError, match="also set a/child, whose state you have not deployed"):
        owner.roll_back()


def test_a_shared_build_that_failed_is_taken_back_since_no_other_service_has_it_yet(owner):
    owner.deploy(OLD + CHILD)
    owner.file.write_text((OLD + CHILD).replace("b100", "b200"))
    owner.fleet = read()
    owner.past.failed["chat"] = failed("deploy")

    assert owner.roll_back() == OLD + CHILD


@pytest.mark.parametrize(
    ("base", "change", "name", "expected"),
    [
        (DEFAULTS + OLD + CHILD, ("threads: 2", "threads: 3"), "chat", r"shares args\.threads with a/child.*a\.yml:1 "),
        (OLD, ("4096", '"{{ 2 * 4096 }}"'), "chat", r"comes from a template.*a\.yml:17  chat\.args\.ctx-size"),
        (OLD, ("4096", "&size 8192"), "chat", "is an anchor"),
        (
            OLD.replace("jinja: true", "db-password: oldsecret123") + "    ignore: [exposed-secret]\n",
            ("oldsecret123", "newsecret456"),
            "chat",
            r"never restored.*db-password: \*+ -> \*+$",
        ),
        (
            OLD.replace("jinja: true", "db-password: {secret: T}") + "    secret_env: {T: abc}\n",
            ("T", "U"),
            "chat",
            "has gone from the inventory",
        ),
    ],
    ids=["shared default", "template", "anchor", "literal secret", "lost secret"],
)
def test_what_cannot_be_edited_is_named_and_nothing_changes(owner, base, change, name, expected):
    owner.deploy(base)
    owner.deploy(edited(base, change))

    with pytest.raises(HostctlError, match=f"(?s){expected}"):
        owner.roll_back(name)

    assert owner.file.read_text() == edited(base, change)


def test_an_entry_that_two_hosts_share_and_an_encrypted_file_are_left_alone(owner):
    write("hosts.yml", "gpu_hosts: {hosts: {a: , b: }}\n")
    for text in (OLD, OLD.replace("4096", "8192")):
        write("group_vars/all.yml", text)
        owner.deploy("")

    with pytest.raises(HostctlError, match=r"(?s)also set b/chat.*all\.yml:17"):
        owner.roll_back("a/chat")
    write("group_vars/all.yml", encrypted(text))
    with pytest.raises(HostctlError, match=r"(?s)encrypted file.*all\.yml:15  chat\.args\.ctx-size"):
        owner.roll_back("a/chat")
