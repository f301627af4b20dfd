"""Anything else that holds a GPU. hostctl writes none of its flags."""

from hostctl.engines.base import Engine


class Command(Engine):
    name = "command"
    key_variable = "API_KEY"


ENGINE = Command()
