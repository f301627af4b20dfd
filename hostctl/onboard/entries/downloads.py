"""A download that hostctl takes over from an engine keeps its cache and its mirror."""

import posixpath
from collections.abc import Mapping
from typing import Any

from hostctl.engines.recognition import recogniser_named
from hostctl.inventory.editing.yaml_text import VaultReference
from hostctl.inventory.model.fleet import Host
from hostctl.onboard.entries.containers import host_path, is_mounted
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.parsers.imported import ImportedService
from hostctl.onboard.parsers.unknown import is_known

_USUAL_ENDPOINT = "https://huggingface.co"


def stated_cache(service: ImportedService) -> str | None:
    """Return the folder, as the engine sees it, into which the source has it put the repositories."""
    if own := recogniser_named(service.engine).download_folder(service):
        return own
    env = service.env
    if folder := env.get("HF_HUB_CACHE") or env.get("HUGGINGFACE_HUB_CACHE"):
        return folder
    if env.get("HF_HOME"):
        return posixpath.join(env["HF_HOME"], "hub")
    if env.get("XDG_CACHE_HOME"):
        return posixpath.join(env["XDG_CACHE_HOME"], "huggingface/hub")
    if service.container:
        home = env.get("HOME", "/root")
        usual = [f"{home}/.cache/{folder}" for folder in recogniser_named(service.engine).usual_caches]
        return next((folder for folder in usual if is_mounted(folder, service.container)), None)
    return None


def cache_on_host(service: ImportedService) -> str | None:
    """Return where the host has the repositories. The engine's usual folder counts only if its user's home is known."""
    cache = stated_cache(service)
    if service.container:
        return host_path(cache, service.container) if cache else None
    if cache is None:
        home = service.env.get("HOME") or service.home
        return f"{home}/.cache/huggingface/hub" if home else None
    if is_known(cache[:1]):
        cache = posixpath.join(service.cwd or "", cache)
    return posixpath.normpath(cache)


def why_left_to_the_engine(service: ImportedService) -> str | None:
    """Say why hostctl cannot do the download that the engine would do, if it cannot."""
    if hub := recogniser_named(service.engine).other_hub(service):
        return f"its model comes from {hub}, and hostctl downloads only from Hugging Face"
    cache = stated_cache(service)
    if service.container and cache and is_mounted(cache, service.container) and not cache_on_host(service):
        return "its models are in a named volume, and hostctl downloads only into a folder such as hostctl_hf_home"
    return None


def keep_context(service: ImportedService, draft: Draft) -> None:
    """Give a draft whose model is a repository the source's cache and mirror."""
    if cache := cache_on_host(service):
        draft.model["hf_home"] = cache.removesuffix("/hub")
        if not cache.endswith("/hub"):
            draft.warnings.append(f"hostctl lays a cache out as HF_HOME does, so its download goes into {cache}/hub")
        if is_known(cache) and not cache.startswith("/"):
            draft.refuse(f"its cache {cache} is relative to a folder that the source does not name; give a full path")
    elif service.directives and not service.container:
        draft.warnings.append(
            "hostctl downloads its model again, into hostctl_hf_home, unless the model gets `hf_home`"
        )
    for variable in recogniser_named(service.engine).mirror_variables:
        endpoint = service.env.get(variable, "").rstrip("/")
        if endpoint:
            if endpoint != _USUAL_ENDPOINT:
                draft.host_variables["hostctl_hf_endpoint"] = endpoint
            break


def settle_with_host(draft: Draft, host: Host | None, added: Mapping[str, Any]) -> dict[str, Any]:
    """Return the variables that a host needs for the draft's download, beyond those that are `added` already.

    They hold for all its models, so none is set where that would change another service.
    """
    variables = {}
    downloads_others = host is not None and any(each.model and each.model.hf for each in host.services.values())
    if mirror := draft.host_variables.get("hostctl_hf_endpoint"):
        present = added.get("hostctl_hf_endpoint") or (host.settings.hf_endpoint if host else None)
        if present is None and not downloads_others:
            variables["hostctl_hf_endpoint"] = mirror
        elif (present or "").rstrip("/") != mirror:
            draft.refuse(f"it downloads from {mirror}, and the host's other models do not; set hostctl_hf_endpoint")
    token = draft.service.get("secret_env", {}).get("HF_TOKEN")
    has_token = "hostctl_hf_token" in added or (host is not None and host.settings.hf_token is not None)
    if "hf" in draft.model and isinstance(token, VaultReference) and not has_token:
        if token.value and not downloads_others:
            variables["hostctl_hf_token"] = token
        else:
            draft.warnings.append("hostctl does the download now: if the model needs its token, set hostctl_hf_token")
    return variables
