"""An engine is one folder: no other code knows it by name, and each folder has the parts that the others look for."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hostctl
from hostctl.engines import FALLBACK_ENGINE, NAMES, engine_named, optional_module
from hostctl.engines.checks import EngineChecks
from hostctl.engines.memory.rule import MemoryRule
from hostctl.engines.recognition import Recogniser

ROOT = Path(hostctl.__file__).parent
# An engine's name also stands for its programs, images and variables. These have names that do not contain it.
OTHER_WORDS = {
    "llamacpp": [r"(?<!o)llama(?!\d|file|[-_]swap|_cpp)"],
    FALLBACK_ENGINE: ["ollama", "koboldcpp", "comfyui"],
}
# The only place that names them all is the list of engines.
LIST_OF_ENGINES = "engines/__init__.py"


def word_pattern(engine):
    """The fallback's own name is an everyday word, so it is looked for by where it stands."""
    own = [] if engine == FALLBACK_ENGINE else [engine]
    return re.compile("|".join([*own, *OTHER_WORDS.get(engine, [])]), re.IGNORECASE)


def is_prose(node, parent):
    """Whether a string is a docstring or a message, which may speak of an engine without deciding anything."""
    if isinstance(parent, ast.Expr):
        return True
    if isinstance(parent, ast.Compare) or "|" in node.value:
        return False
    return len(node.value.split()) >= 4


def spellings(node, parent):
    """The names and strings that a node puts into the code."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and not is_prose(node, parent):
        return [node.value]
    return [getattr(node, field) for field in ("id", "attr", "name", "module", "arg") if getattr(node, field, None)]


def is_the_fallback(node):
    return getattr(node, "value", None) == FALLBACK_ENGINE or "FALLBACK_ENGINE" in ast.unparse(node).split(".")


def compares_with_fallback(node):
    """Whether this is a comparison like `runtime.engine != "command"`."""
    if not isinstance(node, ast.Compare):
        return False
    operands = []
    for operand in (node.left, *node.comparators):
        operands += getattr(operand, "elts", [operand])
    return any(map(is_the_fallback, operands)) and "engine" in ast.unparse(node).lower()


def lines_that_name(engine, source):
    pattern = word_pattern(engine)
    may_compare = engine == FALLBACK_ENGINE and "engine" in source.lower()
    if not may_compare and not pattern.search(source):
        return []  # Parsing every file for every engine takes seconds.
    lines = set()
    for parent in ast.walk(ast.parse(source)):
        for node in ast.iter_child_nodes(parent):
            if any(pattern.search(text) for text in spellings(node, parent)):
                lines.add(node.lineno)
            if engine == FALLBACK_ENGINE and compares_with_fallback(node):
                lines.add(node.lineno)
    return sorted(lines)


@pytest.mark.parametrize("engine", NAMES)
def test_no_code_outside_its_folder_names_an_engine(engine):
    found = []
    for file in sorted(ROOT.rglob("*.py")):
        path = file.relative_to(ROOT).as_posix()
        if path != LIST_OF_ENGINES and not path.startswith(f"engines/{engine}/"):
            found += [f"hostctl/{path}:{line}" for line in lines_that_name(engine, file.read_text())]

    assert not found, "\n".join(["Let the engine declare what these need (docs/internals/extending.md):", *found])


@pytest.mark.parametrize(
    ("engine", "source"),
    [
        ("llamacpp", 'if runtime.engine != "llamacpp": pass'),
        ("llamacpp", 'port = env.get("LLAMA_ARG_PORT")'),
        ("llamacpp", "from hostctl.engines.llamacpp.memory import MEMORY_RULE"),
        ("vllm", 'PORTS = {"vllm": 8000}'),
        ("vllm", 'START = re.compile("a b c|vllm serve|d e")'),
        ("vllm", "import hostctl.engines.vllm.engine"),
        ("sglang", 'match name:\n    case "sglang": pass'),
        ("sglang", "def is_sglang(service): pass"),
        ("command", 'if runtime.engine == "command": pass'),
        ("command", "if name in (FALLBACK_ENGINE,): pass"),
        ("command", 'if "ollama" in image: pass'),
    ],
)
def test_each_way_of_naming_an_engine_is_found(engine, source):
    assert lines_that_name(engine, source)


@pytest.mark.parametrize("engine", NAMES)
def test_a_message_may_speak_of_an_engine(engine):
    source = '"""vLLM."""\nif key == "command": fail("run it with llama.cpp, vLLM, SGLang or Ollama")'

    assert lines_that_name(engine, source) == []


@pytest.mark.parametrize("engine", NAMES)
def test_an_engine_has_its_parts(engine):
    parts = {"checks": ("CHECKS", EngineChecks), "memory": ("MEMORY_RULE", MemoryRule)}
    parts["recogniser"] = ("RECOGNISER", Recogniser)

    assert engine_named(engine).name == engine
    assert engine_named(engine).title
    assert list((ROOT.parent / "roles").rglob(f"{engine}.service.j2"))
    for module_name, (attribute, base) in parts.items():
        if module := optional_module(engine, module_name):
            assert isinstance(getattr(module, attribute), base)


def test_status_loads_no_checks_memory_rule_or_recogniser():
    script = """
import sys
import hostctl.cli.status, hostctl.engines.launch, hostctl.engines.rules
from hostctl.engines import NAMES, engine_named
for name in NAMES:
    engine_named(name)
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()

    assert "hostctl.engines.vllm.engine" in loaded
    assert [name for name in loaded if re.match(r"hostctl\.engines\..*(checks|memory|recogni)", name)] == []
