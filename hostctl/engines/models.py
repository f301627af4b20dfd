"""Where a model is on a host, known before it is downloaded."""

from hostctl.engines.runtimes import place_name
from hostctl.inventory.model.fleet import Host, Model

DEFAULT_HF_HOME = "/var/lib/huggingface"
DEFAULT_REVISION = "main"


def hf_home(host: Host) -> str:
    return host.settings.hf_home or DEFAULT_HF_HOME


def snapshot_link(model: Model, host: Host) -> str:
    """Return the path of a relative link to the model's snapshot in the cache.

    It is made once the files are whole and is never moved, so a branch that moves on changes no service.
    """
    assert model.hf is not None
    revision = model.revision or DEFAULT_REVISION
    label = f"{model.hf.replace('/', '--')}-{revision}"
    return f"{hf_home(host)}/hostctl/{place_name(label, [model.hf, revision, model.file])}"


def model_path(model: Model, host: Host) -> str:
    """Return the file or folder that the engine is told to load."""
    if model.path:
        return model.path
    link = snapshot_link(model, host)
    return f"{link}/{model.file}" if model.file else link


def model_environment(model: Model | None, host: Host) -> dict[str, str]:
    return {"HF_HOME": hf_home(host)} if model and model.hf else {}
