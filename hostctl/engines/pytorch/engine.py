"""How an engine that is a Python package is run."""

import ipaddress
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from hostctl.agent.messages.service import ProofRequest
from hostctl.engines.base import Engine, model_field
from hostctl.engines.pipelines import Rank
from hostctl.engines.pytorch import surroundings
from hostctl.inventory.model.fleet import Service

if TYPE_CHECKING:
    from hostctl.agent.messages.artifacts import BuildStep

# These engines import all of PyTorch before they print their help.
HELP_TIMEOUT_S = 120


class PytorchEngine(Engine):
    serves_a_model = True
    needs_gpu_index = True
    shares_memory = True
    compiled_modules: tuple[str, ...]
    """The modules that are linked to one CUDA and one PyTorch. A release need not have them all."""
    kernel_download: str | None = None
    """A script that fetches compiled kernels, if the release offers any."""

    def pythons(self, service: Service) -> tuple[str, ...]:
        from hostctl.engines.pytorch import installation

        return installation.usable_pythons(service)

    def build_steps(self, service: Service) -> "tuple[BuildStep, ...]":
        from hostctl.engines.pytorch import installation

        steps = installation.load_test(service, *self.compiled_modules)
        if self.kernel_download:
            steps += installation.kernel_download(service, self.kernel_download)
        return steps

    def added_environment(self, service: Service) -> dict[str, str]:
        return surroundings.variables(service)

    def added_volumes(self, service: Service) -> list[str]:
        return surroundings.kernel_volumes(service)

    def serves_tls(self, service: Service) -> bool:
        """The certificate's file may hold the key too."""
        return self.has_user_flag(service, "ssl-certfile")


def transcription_request(service: Service) -> ProofRequest:
    return ProofRequest("/v1/audio/transcriptions", model_field(service), "text", with_audio=True)


def is_python(program: str) -> bool:
    return re.fullmatch(r"(.*/)?python[\d.]*", program) is not None


def package_version(python: str | None, package: str) -> list[str]:
    """Return a command that prints a package's version. It does not import it, so it is quick and needs no GPU."""
    return [python or "python3", "-c", f"import importlib.metadata as m; print(m.version({package!r}))"]


def rank_variables(rank: Rank, address_variable: str) -> dict[str, str]:
    """Return the variables that tell a rank which of its addresses and interfaces lead to the others."""
    variables = {}
    # The variable takes no host name. Without it, the engine goes by the default route.
    with suppress(ValueError):
        variables[address_variable] = str(ipaddress.ip_address(rank.address))
    if rank.interface:
        variables["GLOO_SOCKET_IFNAME"] = rank.interface
        variables["NCCL_SOCKET_IFNAME"] = rank.interface
    return variables
