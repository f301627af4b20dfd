"""What a plan changes for clients: the address, the model's name or the key that they have been using."""

import ipaddress
from collections.abc import Iterator
from dataclasses import replace

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.change import STARTING
from hostctl.agent.messages.service import Manifest
from hostctl.deploy.plan.plans import FleetPlan, HostPlan
from hostctl.deploy.plan.steps import Step
from hostctl.engines import engine_of
from hostctl.engines.names import has_key, known_served_name
from hostctl.inventory.model.fleet import ENABLED, Host, Service


@frozen
class _Server:
    """A service that has a step, as it is either before that step or after it."""

    host: Host
    step: Step
    manifest: Manifest

    @property
    def label(self) -> str:
        return f"{self.host.name}/{self.manifest.name}"

    @property
    def service(self) -> Service | None:
        """Its entry in the inventory, which an orphan lacks."""
        return self.host.services.get(self.manifest.name)

    @property
    def is_local(self) -> bool:
        return ipaddress.ip_address(self.manifest.listen).is_loopback

    @property
    def url(self) -> str | None:
        address = Service(state=ENABLED, listen=self.manifest.listen, port=self.manifest.host_port)
        return self.host.url(address, tls=self.manifest.probe.tls, prefix=self.manifest.probe.prefix)

    @property
    def gateway_names(self) -> list[str]:
        names = (self.manifest.name, *self.manifest.aliases, self.manifest.served_name)
        return [name for name in dict.fromkeys(names) if name]


def describe_client_changes(plan: FleetPlan, host_plan: HostPlan) -> list[str]:
    """Return a line for each thing that clients of this host's services must do otherwise after the plan.

    A service that stops with nothing in its place has none, since its step says all.
    """
    lines = []
    for step in filter(_serves_before, host_plan.steps):
        old = _Server(host_plan.host, step, step.observed.record or step.manifest)
        if _gateway_takes_its_port(host_plan, old):
            continue
        new = _find_successor(plan, host_plan, old)
        if new and old.url and not _is_worker(old.manifest):
            lines += [f"of {step.name}: {change}" for change in _changes(plan, host_plan, old, new)]
    return lines


def _serves_before(step: Step) -> bool:
    record = step.observed.record
    return step.observed.running or (record is not None and record.enabled)


def _gateway_takes_its_port(host_plan: HostPlan, old: _Server) -> bool:
    """Its clients then meet the gateway, and not a service that takes its card. The gateway's own line says where."""
    gateway = host_plan.host.gateway
    return gateway is not None and not old.step.manifest.enabled and gateway.port == old.manifest.host_port


def _is_worker(manifest: Manifest) -> bool:
    return manifest.pipeline is not None and manifest.pipeline.rank > 0


def _find_successor(plan: FleetPlan, host_plan: HostPlan, old: _Server) -> _Server | None:
    """Return the service itself if it stays, or else the one that takes over its identity, its port or its card."""
    if old.step.manifest.enabled:
        return _Server(old.host, old.step, old.step.manifest)
    for each in plan.hosts.values():
        moved = [step.name for step in each.change.steps if step.formerly == old.label] if each.change else []
        for step in each.steps:
            if step.name in moved:
                return _Server(each.host, step, step.manifest)
    arriving = [step for step in host_plan.steps if step.kind in STARTING and not _serves_before(step)]
    cards = {gpu.name for gpu in old.manifest.gpus}
    on_its_port = [step for step in arriving if step.manifest.host_port == old.manifest.host_port]
    on_its_card = [step for step in arriving if any(gpu.name in cards for gpu in step.manifest.gpus)]
    rivals = on_its_port or on_its_card
    return _Server(old.host, rivals[0], rivals[0].manifest) if rivals else None


def _changes(plan: FleetPlan, host_plan: HostPlan, old: _Server, new: _Server) -> Iterator[str]:
    through_gateway = host_plan.observed.gateway is not None and old.host.gateway is not None
    if through_gateway:
        yield from _gateway_changes(plan, old, new)
    # Behind a gateway, nobody else is meant to call an engine on loopback.
    if through_gateway and old.is_local:
        return
    if address := _address_change(old, new):
        yield address
    if new.url is None:
        return
    old_name = old.manifest.served_name
    new_name = new.manifest.served_name
    if old_name and new_name and old_name != new_name:
        yield f"the model's name changes from {old_name} to {new_name}"
    if key := _key_change(old, new):
        yield key


def _gateway_changes(plan: FleetPlan, old: _Server, new: _Server) -> Iterator[str]:
    if new.host.gateway is None:
        yield f"{new.host.name} has no gateway, so the address changes to {new.url}"
        return
    offered = set(new.gateway_names)
    for each in plan.hosts.values():
        leaving = [step.name for step in each.steps if not step.manifest.enabled]
        for service in each.host.services.values():
            if each.host.gateway and service.enabled and service.name not in leaving:
                offered.update([service.name, *service.aliases, known_served_name(service) or service.name])
    lost = [name for name in old.gateway_names if name not in offered]
    change = plan.hosts[old.host.name].change
    if lost and change and change.trial:
        yield f"the gateway answers 503 for {' and '.join(lost)} until the trial ends; ask it for {new.manifest.name}"
    elif lost:
        yield f"the gateway loses the name {' and '.join(lost)}; ask it for {new.manifest.name}, or add an alias"


def _address_change(old: _Server, new: _Server) -> str | None:
    if new.url is None:
        return f"nothing will answer at {old.url}"
    if new.url == old.url and new.host.name == old.host.name:
        return None
    if _only_listens_more_widely(old, new):
        return None
    if new.url == old.url:
        return f"{old.url} will answer on {new.host.name}, and no longer on {old.host.name}"
    change = f"the address changes from {old.url} to {new.url}"
    if new.is_local and (not old.is_local or new.host.name != old.host.name):
        return f"{change}, which only {new.host.name} itself can reach"
    return change


def _only_listens_more_widely(old: _Server, new: _Server) -> bool:
    old_address = ipaddress.ip_address(old.manifest.listen)
    new_address = ipaddress.ip_address(new.manifest.listen)
    if not new_address.is_unspecified or new_address.version != old_address.version:
        return False
    return new.url == _Server(old.host, old.step, replace(old.manifest, listen=new.manifest.listen)).url


def _key_change(old: _Server, new: _Server) -> str | None:
    if new.service is None:
        return None
    accepted = _old_keys_are_accepted(old, new)
    if accepted is None:
        return "they must now send a key" if new.service.api_key and not _may_have_had_a_key(old) else None
    if accepted:
        return None
    if has_key(new.service):
        return "a key that works now will be refused"
    return "no key will be asked for any more" if new.manifest.managed else None


def _old_keys_are_accepted(old: _Server, new: _Server) -> bool | None:
    """Return None if the old service has no api_key. Only its host knows the keys that it was deployed with."""
    observed = old.step.observed
    if observed.keys_accepted_by is not None and old.host.name == new.host.name:
        return new.manifest.name in observed.keys_accepted_by
    if observed.record and observed.keys_accepted_by is None:
        return None
    if old.service is None or new.service is None or not old.service.api_keys:
        return None
    return set(old.service.api_keys) <= set(new.service.api_keys)


def _may_have_had_a_key(old: _Server) -> bool:
    """A key may also have come through secret_env, or stand in a unit that a person wrote."""
    if old.manifest.launch is None:
        return old.step.manifest.enabled
    return old.service is not None and engine_of(old.service).key_variable in old.manifest.launch.secret_names
