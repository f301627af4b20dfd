import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from hostctl.inventory.schema import json_schema

ROOT = Path(__file__).parents[3]
SCHEMA = json.loads((ROOT / "docs/inventory.schema.json").read_text())
VALIDATOR = Draft202012Validator(SCHEMA)


def test_the_published_schema_is_current():
    Draft202012Validator.check_schema(SCHEMA)
    is_current = json_schema() == SCHEMA
    assert is_current, "run: .venv/bin/python -m hostctl.inventory.schema >docs/inventory.schema.json"


def test_the_reference_names_every_key():
    keys = {key for entry in (SCHEMA, *SCHEMA["$defs"].values()) for key in entry["properties"]}
    assert keys - set(re.findall(r"`(\w+)`", (ROOT / "docs/reference/inventory.md").read_text())) == set()


def test_it_accepts_the_example_inventory():
    files = list(ROOT.glob("inventory/*_vars/**/*.yml"))
    assert files
    for file in files:
        VALIDATOR.validate(yaml.safe_load(file.read_text()))


def test_it_accepts_templates_nulls_and_other_variables():
    service = {"state": "{{ wanted }}", "port": None, "env": {"A": None}, "container": {"ipc": None}}
    VALIDATOR.validate({"hostctl_services_lab": {"x": service}, "hostctl_gpus": "{{ cards }}", "ansible_user": "me"})


@pytest.mark.parametrize(
    "text",
    [
        "hostctl_servces: {}",
        "hostctl_services: {x: {state: enabled, prot: 1}}",
        "hostctl_services_lab: {x: {state: enabled, container: {netwrk: a}}}",
        "hostctl_services: {x: {state: enabled, host: a}}",
        "hostctl_services: {x: {state: running}}",
        "hostctl_runtimes: {x: {engine: llama.cpp}}",
        "hostctl_gpus: {x: {vendor: amd, memory: 32}}",
    ],
)
def test_it_rejects_a_misspelt_key_or_a_wrong_value(text):
    assert not VALIDATOR.is_valid(yaml.safe_load(text))
