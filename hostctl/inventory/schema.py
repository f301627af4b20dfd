"""The JSON Schema of a vars file, for editors. `python -m hostctl.inventory.schema` prints it."""

import json
from typing import Any

from pydantic import TypeAdapter

from hostctl import engines
from hostctl.inventory.model.build import GATEWAY, SETTINGS, SPLIT_TABLES, TABLES
from hostctl.inventory.model.defaults import DEFAULTS
from hostctl.inventory.model.host_settings import Gateway, HostSettings
from hostctl.inventory.model.values import PREFIX, Strict
from hostctl.inventory.reading.variables import RUN_VARIABLE

TEMPLATE = {"type": "string", "pattern": r"\{[{%]"}


def json_schema() -> dict[str, Any]:
    # Reading the keys' descriptions out of the source is slow, so only the schema asks for it.
    Strict.__pydantic_config__["use_attribute_docstrings"] = True
    try:
        schemas = {kind.__name__: TypeAdapter(kind).json_schema() for kind in (HostSettings, Gateway, *TABLES.values())}
    finally:
        del Strict.__pydantic_config__["use_attribute_docstrings"]
    nested = {name: schema for entry in schemas.values() for name, schema in entry.pop("$defs", {}).items()}
    definitions = {name: _for_editors(schema) for name, schema in {**schemas, **nested}.items()}
    definitions["Runtime"]["properties"]["engine"]["anyOf"][0] = {"enum": list(engines.NAMES)}
    settings = definitions.pop("HostSettings")["properties"]
    tables = {table: _table(kind.__name__) for table, kind in TABLES.items()}
    gateway = {GATEWAY: _or_template({"$ref": "#/$defs/Gateway"})}
    defaults = {DEFAULTS: _or_template({"$ref": "#/$defs/Service"})}
    known = "|".join([*SETTINGS, GATEWAY, DEFAULTS, *TABLES, RUN_VARIABLE, *(f"{table}_.*" for table in SPLIT_TABLES)])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "hostctl variables, in a file of group_vars or host_vars",
        "type": "object",
        "properties": {**{PREFIX + key: value for key, value in settings.items()}, **gateway, **defaults, **tables},
        "patternProperties": {f"^{table}_": tables[table] for table in SPLIT_TABLES},
        "propertyNames": {"pattern": f"^(?!{PREFIX})|^({known})$"},
        "$defs": definitions,
    }


def _table(entry: str) -> dict[str, Any]:
    return _or_template({"type": "object", "additionalProperties": _or_template({"$ref": f"#/$defs/{entry}"})})


def _or_template(schema: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [schema, TEMPLATE, {"type": "null"}]}


def _for_editors(schema: dict[str, Any]) -> dict[str, Any]:
    """Leave out derived fields, and let any key be a template or null."""
    properties = {}
    for key, value in schema["properties"].items():
        if value.get("derived"):
            continue
        shape = value["anyOf"][0] if "anyOf" in value else value
        shape = {word: part for word, part in shape.items() if word not in ("title", "description", "default")}
        if isinstance(shape.get("additionalProperties"), dict):
            shape["additionalProperties"] = _or_template(shape["additionalProperties"])
        properties[key] = _or_template(shape)
        if "description" in value:
            properties[key]["description"] = value["description"]
    return {**schema, "properties": properties}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1))
