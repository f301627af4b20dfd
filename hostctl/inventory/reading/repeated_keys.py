"""Ansible warns that it uses the last of two equal keys, which is untrue of one that hostctl then refuses."""

import os
from typing import Any

import yaml
from ansible.parsing.dataloader import DataLoader

from hostctl.inventory.model.values import PREFIX
from hostctl.inventory.reading.vars_files import LOADER

_SETTING = "ANSIBLE_DUPLICATE_YAML_DICT_KEY"


class InventoryLoader(DataLoader):  # type: ignore[misc]
    """Loads a file that repeats one of hostctl's keys without that warning."""

    def load(self, data: Any, *arguments: Any, **options: Any) -> Any:
        if _SETTING in os.environ or not _repeats_one_of_our_keys(str.__str__(data)):
            return super().load(data, *arguments, **options)
        os.environ[_SETTING] = "ignore"
        try:
            return super().load(data, *arguments, **options)
        finally:
            del os.environ[_SETTING]


def _repeats_one_of_our_keys(text: str) -> bool:
    if PREFIX not in text:
        return False
    try:
        root = yaml.compose(text, Loader=LOADER)
    except (yaml.YAMLError, UnicodeError):
        return False
    waiting = [(root, False)]
    seen = set()  # An alias may lead back to its own anchor.
    while waiting:
        node, is_ours = waiting.pop()
        if not isinstance(node, yaml.MappingNode) or (id(node), is_ours) in seen:
            continue
        seen.add((id(node), is_ours))
        names = [str(key.value) for key, _ in node.value if is_ours or str(key.value).startswith(PREFIX)]
        if len(set(names)) < len(names):
            return True
        waiting += [(value, is_ours or str(key.value).startswith(PREFIX)) for key, value in node.value]
    return False
