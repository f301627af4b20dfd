"""A source's variables become a service's `env` and `secret_env`."""

import re
from collections.abc import Mapping
from typing import Any

from hostctl.agent.redact import is_secret_name, is_switch
from hostctl.engines.recognition import recogniser_named
from hostctl.onboard.entries.arguments import as_scalar
from hostctl.onboard.entries.devices import selects_gpus
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.parsers.imported import ImportedService
from hostctl.onboard.parsers.secrets import holds_secret

# The system and the libraries under an engine read these.
_LIBRARY_PREFIXES = (
    "AMD_", "CUBLAS_", "CUDA", "GLOO_", "GOMP_", "GPU_MAX_", "HF_", "HIP", "HSA_", "HTTP_", "HTTPS_", "HUGGING", "KMP_",
    "LC_", "LD_", "MALLOC_", "MKL_", "NCCL_", "NO_PROXY", "NVIDIA_", "OMP_", "OPENBLAS_", "PYTHON", "RADV_", "RCCL_",
    "ROC", "SSL_", "UCX_", "VK_", "XDG_",
)  # fmt: skip
_USUAL_VARIABLES = {"CC", "CPATH", "CXX", "HOME", "LANG", "LIBRARY_PATH", "PATH", "TMPDIR", "TZ", "VIRTUAL_ENV"}


def without_spent(variables: Mapping[str, str], service: ImportedService) -> dict[str, str]:
    """Leave out the variables that only served to write the engine's flags, since changing one would do nothing."""
    if service.container:
        return dict(variables)
    prefixes = (*_LIBRARY_PREFIXES, *recogniser_named(service.engine).variable_prefixes)
    in_directives = re.findall(r"\$\{?(\w+)", " ".join(value for _, _, value in service.directives))
    kept = {}
    for name, value in variables.items():
        is_read = name.upper().startswith(prefixes) or name in _USUAL_VARIABLES
        if is_read or name in in_directives or name not in service.expanded:
            kept[name] = value
    return kept


def add_variables(variables: Mapping[str, str], secrets: set[str], draft: Draft) -> None:
    """Put the variables into the draft. Secrets go to the vault, and `gpus` replaces any choice of GPUs."""
    env: dict[str, Any] = {}
    secret_env: dict[str, Any] = {}
    for name, value in variables.items():
        if is_secret_name(name) and not value.strip():
            draft.warnings.append(f"{name} is empty, and was left out")
        elif is_secret_name(name) and is_switch(value):
            secret_env[name] = value
        elif is_secret_name(name) or holds_secret(value, secrets):
            secret_env[name] = draft.secret(name, value)
        elif not selects_gpus(name):
            env[name] = as_scalar(_tidy_search_path(value) if name.endswith("PATH") else value)
    if env:
        draft.service["env"] = env
    if secret_env:
        draft.service["secret_env"] = secret_env


def _tidy_search_path(value: str) -> str:
    """Drop repeated folders, and the empty part that `dir:$UNSET` leaves, which would mean the working folder."""
    if not value.startswith("/"):
        return value
    return ":".join(dict.fromkeys(folder for folder in value.split(":") if folder))
