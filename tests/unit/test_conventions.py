"""Rules for the source that no linter knows."""

import ast
from collections import defaultdict
from pathlib import Path

import hostctl

ROOT = Path(hostctl.__file__).parent
TREES = {str(file.relative_to(ROOT)): ast.parse(file.read_text()) for file in sorted(ROOT.rglob("*.py"))}


def nodes(kind):
    return [(file, node) for file, tree in TREES.items() for node in ast.walk(tree) if isinstance(node, kind)]


def is_a_truth_value(node):
    if isinstance(node, ast.Call):
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        return name in ("bool", "any", "all", "isinstance", "startswith", "endswith") or name.startswith("is_")
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    if isinstance(node, ast.BoolOp):
        return all(is_a_truth_value(value) for value in node.values)
    return isinstance(node, ast.Compare)


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for file, node in nodes(ast.ClassDef):
        files[node.name.lstrip("_")].append(file)
    # Ansible finds each plugin by the name of its class.
    for name in ("ActionModule", "LookupModule"):
        files.pop(name, None)

    assert {name: places for name, places in files.items() if len(places) > 1} == {}


def test_a_condition_is_never_used_as_a_number():
    products = [(file, node, node.left, node.right) for file, node in nodes(ast.BinOp)]
    sums = [(file, node, node.value) for file, node in nodes(ast.AugAssign)]
    found = [
        f"{file}:{node.lineno}"
        for file, node, *operands in products + sums
        if isinstance(node.op, ast.Mult | ast.Add | ast.Sub) and any(is_a_truth_value(each) for each in operands)
    ]

    assert found == []


def test_conditional_expressions_are_not_nested():
    found = [
        f"{file}:{node.lineno}"
        for file, node in nodes(ast.IfExp)
        if isinstance(node.body, ast.IfExp) or isinstance(node.orelse, ast.IfExp)
    ]

    assert found == []
