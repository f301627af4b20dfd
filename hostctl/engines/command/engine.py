"""Anything else that holds a GPU. hostctl writes none of its flags."""

from hostctl.engines.base import Engine


class PlainCommand(Engine):
    name = "command"
    title = "command"
    key_variable = "API_KEY"


ENGINE = PlainCommand()
