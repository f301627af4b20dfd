"""The manual's examples and commands are valid, and its links lead somewhere."""

import re
import shlex
import subprocess
from functools import cache
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import pytest
import yaml
from markdown_it import MarkdownIt

from hostctl import engines
from hostctl.cli.main import cli
from hostctl.engines.rules import fleet_problems
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.model.host_settings import Connection
from hostctl.inventory.reading.variables import is_ours
from hostctl.inventory.reading.yaml_traps import traps_in

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    page
    for pattern in ("README.md", "docs/**/*.md", "roles/*/README.md")
    for page in ROOT.glob(pattern)
    if not page.is_relative_to(ROOT / "docs/wiki")
)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
# An example may leave out what it is not about.
LEFT_OUT = re.compile(r"is missing|needs an? |there is no (runtime|model|GPU) named|this host has no service named")


class ExampleLoader(yaml.SafeLoader):
    pass


for tag in ("!unsafe", "!vault"):
    ExampleLoader.add_constructor(tag, ExampleLoader.construct_scalar)


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def variable_sets(value):
    """At the top of a vars file, or under a host or group of an inventory file."""
    if isinstance(value, dict):
        yield {key: without_templates(item) for key, item in value.items() if is_ours(key)}
        for inner in (item for key, item in value.items() if not is_ours(key)):
            yield from variable_sets(inner)


def without_templates(value):
    if isinstance(value, dict) and "api_keys" in value:
        # A gateway is judged by whether it has keys, so these are kept.
        others = {key: item for key, item in value.items() if key != "api_keys"}
        return without_templates(others) | {"api_keys": dict.fromkeys(value["api_keys"], "a-key")}
    if isinstance(value, dict):
        return {key: without_templates(item) for key, item in value.items() if not is_template(item)}
    return None if is_template(value) else value


def is_template(value):
    return isinstance(value, str) and "{{" in value


def faults_of(example):
    problems = []
    # A comment that names a file starts one.
    for text in re.split(r"(?m)^# \S+\.yml\b.*$", example):
        problems += traps_in("example", text, {})
        for variables in variable_sets(yaml.load(text, ExampleLoader)):
            builder = HostBuilder("example", variables, {}, engines.NAMES)
            host = builder.build(Connection(address="host.example"))
            problems += builder.problems + fleet_problems(Fleet(hosts={host.name: host}), whole=False)
    return [str(problem) for problem in problems if not LEFT_OUT.match(problem.message)]


def anchors(page):
    headings = [tokens(page)[n + 1].content for n, token in enumerate(tokens(page)) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    url = urlsplit(link)
    target = page.parent / unquote(url.path) if url.path else page
    return bool(url.scheme) or (target.exists() and (not url.fragment or url.fragment in anchors(target)))


def usage_fault(line):
    """What the real parser says of a command line, without running it."""
    words = shlex.shlex(line, posix=True, punctuation_chars="|&;<>")
    words.whitespace_split = True
    arguments = list(takewhile(lambda word: word[:1] not in tuple("|&;<>"), words))[1:]
    try:
        context = click.Context(cli)
        _, command, rest = cli.resolve_command(context, arguments)
        command.make_context(arguments[0], rest, parent=context)
    except click.UsageError as error:
        return f"{line}: {error.format_message()}"
    return None


@each_page
def test_commands_are_ones_that_hostctl_takes(page):
    """tests/integration/test_manual.py runs those of the guides on the lab."""
    fences = [token for token in tokens(page) if token.type == "fence"]
    prompts = [(r"(?m)^(?:\$ )?" if token.info == "sh" else r"(?m)^\$ ", token.content) for token in fences]
    lines = [line for prompt, text in prompts for line in re.findall(f"{prompt}(hostctl .*)", text.replace("\\\n", ""))]
    assert [fault for line in lines if (fault := usage_fault(line))] == []


@each_page
def test_examples_have_only_known_keys_and_valid_values(page):
    examples = [token for token in tokens(page) if token.type == "fence" and token.info in ("yaml", "yml")]
    assert [(token.map[0] + 1, fault) for token in examples for fault in faults_of(token.content)] == []


@each_page
def test_relative_links_resolve(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    links = [link for child in inline if (link := child.attrGet("href") or child.attrGet("src"))]
    assert [link for link in links if not resolves(page, link)] == []


@pytest.mark.parametrize("page", ["guides/one-address.md", "reference/importing.md"])
def test_making_a_vault_password_never_replaces_one(page, tmp_path):
    (line,) = re.findall(r"\(umask .*\)", (ROOT / "docs" / page).read_text())
    password = tmp_path / ".vault-password"
    typed = ["env", f"HOME={tmp_path}", "sh", "-c", line]
    subprocess.run(typed, check=True)
    first = password.read_text()

    again = subprocess.run(typed, check=False)

    assert again.returncode != 0
    assert first
    assert password.read_text() == first


def test_these_checks_can_fail():
    assert len(faults_of("all: {vars: {hostctl_services: {x: {prot: '1', memory: 2, args: {v: 1.10}}}}}")) == 3
    assert "--bogus" in usage_fault("hostctl switch chat --bogus")
    assert not resolves(ROOT / "README.md", "docs/nowhere.md")
    assert not resolves(ROOT / "README.md", "docs/reference/inventory.md#nowhere")
