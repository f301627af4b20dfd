"""Where a model is on a host, known before it is downloaded."""

from hostctl.agent.messages.artifacts import CHOSEN_MODEL_SUFFIX, CHOSEN_PROJECTOR_SUFFIX
from hostctl.engines.runtimes import place_name
from hostctl.inventory.model.fleet import Host, Model, Service

DEFAULT_HF_HOME = "/var/lib/huggingface"
DEFAULT_REVISION = "main"


def hf_home(host: Host, model: Model | None = None) -> str:
    if model and model.hf_home:
        return model.hf_home
    return host.settings.hf_home or DEFAULT_HF_HOME


def snapshot_link(model: Model, host: Host) -> str:
    """Return the path of a relative link to the model's snapshot in the cache.

    It is made once the files are whole and is never moved, so a branch that moves on changes no service.
    """
    assert model.hf is not None
    revision = model.revision or DEFAULT_REVISION
    label = f"{model.hf.replace('/', '--')}-{revision}"
    identity = [model.hf, revision, model.file]
    if model.quant:
        identity.append(model.quant.upper())
    return f"{hf_home(host, model)}/hostctl/{place_name(label, identity)}"


def model_path(model: Model, host: Host) -> str:
    """Return the file or folder that the engine is told to load."""
    if model.path:
        return model.path
    link = snapshot_link(model, host)
    if model.quant:
        return link + CHOSEN_MODEL_SUFFIX
    return f"{link}/{model.file}" if model.file else link


def projector_path(model: Model | None, host: Host) -> str | None:
    """Return where the model's projector is. For one that the host chooses, there may turn out to be no such file."""
    if model and model.named_projector:
        return f"{snapshot_link(model, host)}/{model.projector}"
    if model and model.chooses_projector:
        return snapshot_link(model, host) + CHOSEN_PROJECTOR_SUFFIX
    return None


def required_files(service: Service, host: Host) -> tuple[str, ...]:
    """Return the files and folders without which the service cannot start, its model first."""
    files = [model_path(model, host) for model in (service.model, service.draft) if model]
    if service.model and service.model.named_projector:
        files.append(f"{snapshot_link(service.model, host)}/{service.model.projector}")
    return tuple(files)


def chosen_file_links(service: Service, host: Host) -> list[str]:
    """Return the links that stand for files whose names only the host learns, as it downloads them."""
    links = [model_path(model, host) for model in (service.model, service.draft) if model and model.quant]
    if service.model and service.model.chooses_projector:
        links.append(snapshot_link(service.model, host) + CHOSEN_PROJECTOR_SUFFIX)
    return links


def model_caches(service: Service, host: Host) -> tuple[str, ...]:
    """Return the Hugging Face caches that the service's models are downloaded into."""
    return tuple(sorted({hf_home(host, model) for model in (service.model, service.draft) if model and model.hf}))


def model_environment(model: Model | None, host: Host) -> dict[str, str]:
    return {"HF_HOME": hf_home(host, model)} if model and model.hf else {}
