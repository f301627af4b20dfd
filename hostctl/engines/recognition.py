"""How the importers know an engine in someone's command line, image or variables.

An engine's `recogniser.py` has a subclass of Recogniser, and its instance RECOGNISER. Servers that hostctl only
recognises, and runs with their arguments as they are, are listed in the recogniser of the fallback engine.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from hostctl.agent.frozen import frozen
from hostctl.engines import DEDICATED_ENGINES, FALLBACK_ENGINE, optional_module
from hostctl.engines.flags import flag_value

# Such an image is named after the engine that it stands in front of, and runs none.
_FRONT_END_IMAGE = re.compile(r"proxy|webui|exporter|router|gateway|[-_]ui\b")


class Invocation(Protocol):
    """An engine as a script, unit or container starts it."""

    @property
    def program(self) -> tuple[str, ...]:
        """The words before the arguments. There are none if an image supplies them."""

    @property
    def args(self) -> tuple[str, ...] | None:
        """None if an image's own entrypoint decides them."""

    @property
    def env(self) -> Mapping[str, str]: ...


@frozen
class KnownImage:
    """An image whose entrypoint is known without pulling it."""

    pattern: str
    entrypoint: tuple[str, ...]
    default_command: tuple[str, ...] = ()


@frozen
class HubChoice:
    """One file of a Hugging Face repository, which the engine is told to download by itself."""

    named: str
    """As the command writes it."""
    repository: str
    file: str | None
    quantization: str
    """The part of the file's name that the command gives in place of `file`, or ""."""
    file_pattern: str
    """A glob for the file that the engine chooses if there is no `file`."""
    loads_projector: bool
    """Whether the engine also takes the repository's projector, if it has one."""


@frozen(kw_only=True)
class RoutedModel:
    name: str
    args: tuple[str, ...]
    aliases: tuple[str, ...]
    idle_s: int
    """With 0 it is never unloaded for being idle."""
    is_preloaded: bool


@frozen
class Router:
    """An engine that starts a server of its own for each model that is asked for."""

    models: tuple[RoutedModel, ...] = ()
    most_loaded: int = 0
    """With 0 there is no limit."""
    warnings: tuple[str, ...] = ()


class Recogniser:
    """The defaults recognise no program, and read only the flags that many servers share. All patterns are regexes."""

    program_patterns: tuple[str, ...] = ()
    """Each matches the whole file name of a program that serves without a subcommand."""
    serve_programs: tuple[str, ...] = ()
    """Programs that serve when the next word is `serve` or `start`."""
    python_modules: tuple[tuple[str, ...], ...] = ()
    """The words after `python -m` that make it serve."""
    hints: tuple[str, ...] = ()
    """Patterns that a host looks for in units and processes before anything is parsed. They may match too much."""
    launch_hints: tuple[str, ...] = ()
    """Patterns that tell a line which starts it from the prose around that line."""
    pip_package: str | None = None
    """What to install if a source names the program and does not say where it is."""
    may_be_in_virtualenv = True

    known_images: tuple[KnownImage, ...] = ()
    image_patterns: tuple[str, ...] = ()
    """Each is found in the names of other images that probably run it."""
    image_takes_model_first = False
    """Whether such an image may be given the model as its first word."""

    default_ports: tuple[int, ...] = ()
    """The ports that its releases listen on unasked, with the most usual first."""
    default_address: str | None = None
    """Where it listens unasked, if that is not loopback."""

    model_flags: tuple[str, ...] = ()
    model_variables: tuple[str, ...] = ()
    takes_repository = False
    """Whether its model may be a Hugging Face repository in place of a path."""
    names_model_by_path = False
    """Whether its clients must ask for a local model by the path that the engine was given."""
    flags_with_value: tuple[str, ...] = ()
    """Common flags that are a mistake if no value follows."""
    flag_variables: Mapping[str, str] = {}
    """Variables that stand for flags which hostctl writes, and the usual name of each flag."""

    variable_prefixes: tuple[str, ...] = ()
    """How the names of the variables that it reads begin."""
    proxy_flags: tuple[str, ...] = ()
    """Flags that make it a proxy, which loads one of several models on request."""
    router_program = ""
    router_variables: tuple[str, ...] = ()
    """How the names of the variables begin that a router keeps from its models."""

    usual_caches: tuple[str, ...] = ("huggingface/hub",)
    """The folders below ~/.cache that it downloads into unasked."""
    mirror_variables: tuple[str, ...] = ("HF_ENDPOINT",)
    download_variables: tuple[str, ...] = ()
    """Variables that would make it download the model that hostctl has fetched for it."""

    device_variables: tuple[str, ...] = ()
    """Its own variables that select GPUs."""
    runs_on_cpu = False
    """Whether the same command runs on the CPU where it finds no GPU."""

    def owns_arguments(self, args: Sequence[str]) -> bool:
        """Whether a program with no telling name must be this engine, to judge by its arguments."""
        return False

    def owns_image_arguments(self, args: Sequence[str]) -> bool:
        """Whether an image with no telling name must run this engine, to judge by its arguments."""
        return False

    def model_position(self, args: Sequence[str]) -> int | None:
        """Return the index of the model, if it is given without a flag."""
        return None

    def hub_choice(self, invocation: Invocation) -> HubChoice | None:
        return None

    def router_paths(self, invocation: Invocation) -> tuple[str | None, str | None]:
        """Return the preset file and the folder of models that it is told to route to."""
        return None, None

    def is_preset(self, text: str) -> bool:
        return False

    def read_router(
        self, preset: str, args: Sequence[str], folder: str | None, list_folder: Callable[[str], list[str]]
    ) -> Router:
        """Return the models of a preset's text and of a folder. `args` are the router's own."""
        return Router()

    def download_folder(self, invocation: Invocation) -> str | None:
        """Return the folder that its own flag or variable names for downloads."""
        return None

    def other_hub(self, invocation: Invocation) -> str | None:
        """Name the place that it downloads from, if that is neither Hugging Face nor a mirror."""
        return None

    def name_for_file(self, path: str) -> str | None:
        """Return the name that it gives this model in its API unasked, if that is made from the file's name."""
        return None

    def stated_port(self, invocation: Invocation) -> str | None:
        """Return the port that it is told to listen on."""
        return flag_value(invocation.args or (), "--port")

    def usual_port(self, program_name: str) -> int | None:
        """Return the port that this program or image listens on if it is told none."""
        return self.default_ports[0] if self.default_ports else None

    def address_in(self, env: Mapping[str, str]) -> str | None:
        """Return the address that these variables tell it to listen on."""
        return None

    def variables_for_port(self, program_name: str, port: int) -> dict[str, str]:
        """Return the variables that make this program or image listen on a port, if it takes no flag for that."""
        return {}

    def is_headless(self, args: Sequence[str]) -> bool:
        """Whether it is a worker that serves no port."""
        return "--headless" in args

    def spans_hosts(self, args: Sequence[str]) -> bool:
        """Whether it is one rank of a model that runs on several hosts."""
        return flag_value(args, "--nnodes") not in (None, "1")

    def device_selection(self, invocation: Invocation) -> str | None:
        """Return the list of GPUs that its own flag or variable selects."""
        return None

    def gpu_count(self, args: Sequence[str]) -> int | None:
        """Return how many of the visible GPUs it uses, or None for all."""
        return None

    def keeps_model_on_cpu(self, args: Sequence[str]) -> bool:
        return False

    def unloads_when_idle(self, args: Sequence[str]) -> bool:
        return False

    def named_devices(self, invocation: Invocation) -> list[str]:
        """Return the GPUs that its other flags and variables name, such as a draft model's."""
        return []

    def renumber_devices(self, invocation: Invocation) -> tuple[list[str], dict[str, str]]:
        """Return its arguments and variables for when it sees only the GPUs of `device_selection`, in that order."""
        return list(invocation.args or ()), dict(invocation.env)

    def why_only_a_command(self, invocation: Invocation, program_or_image: str) -> str | None:
        """Say why the flags that hostctl writes for this engine would not work here, if they would not."""
        return None


def recogniser_named(engine_name: str) -> Recogniser:
    module = optional_module(engine_name, "recogniser")
    recogniser: Recogniser = module.RECOGNISER if module else Recogniser()
    return recogniser


def all_recognisers() -> dict[str, Recogniser]:
    """Return each engine's recogniser, in the order in which they are tried.

    Later engines come first, since they are often built on an earlier one and named after both. The fallback is last.
    """
    return {name: recogniser_named(name) for name in (*reversed(DEDICATED_ENGINES), FALLBACK_ENGINE)}


def engine_hint() -> str:
    """Return a pattern that is found in any unit or process that may run an engine."""
    return "|".join(hint for recogniser in all_recognisers().values() for hint in recogniser.hints)


def launch_hint() -> str:
    """Return a pattern for the words that start an engine."""
    return "|".join(hint for recogniser in all_recognisers().values() for hint in recogniser.launch_hints)


def known_image(image: str) -> KnownImage | None:
    for recogniser in all_recognisers().values():
        for known in recogniser.known_images:
            if re.search(known.pattern, image):
                return known
    return None


def engine_for_image(image: str) -> str | None:
    """Return the name of the engine that an image is named after."""
    image = image.lower()
    if _FRONT_END_IMAGE.search(image):
        return None
    for name, recogniser in all_recognisers().items():
        if any(re.search(pattern, image) for pattern in recogniser.image_patterns):
            return name
    return None


def engine_for_arguments(args: Sequence[str]) -> str | None:
    """Return the name of the engine that an image with no telling name must run, if it is given these arguments."""
    for name, recogniser in all_recognisers().items():
        if recogniser.owns_image_arguments(args):
            return name
    return None
