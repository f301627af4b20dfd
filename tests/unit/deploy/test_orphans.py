import pytest

from hostctl.deploy.orphans import find_orphan, hosts_to_search
from hostctl.errors import InvalidInput
from tests.unit.deploy.hosts import Pretend, fleet_of, llama


def test_an_orphan_is_looked_for_only_where_the_inventory_lacks_the_name():
    fleet = fleet_of(a={}, b={"chat": llama()})

    assert hosts_to_search(fleet, "chat") == []
    assert hosts_to_search(fleet, "a/chat") == ["a"]
    assert hosts_to_search(fleet, "old") == ["a", "b"]


def test_an_orphan_on_two_hosts_needs_its_host_named():
    hosts = Pretend().deploy(fleet_of(a={"old": llama()}, b={"old": llama()}))
    observations = {name: hosts.observe(host) for name, host in fleet_of(a={}, b={}).hosts.items()}

    assert find_orphan("a/old", {"a": observations["a"]}).label == "a/old"
    assert find_orphan("other", observations) is None
    with pytest.raises(InvalidInput, match="a/old, b/old"):
        find_orphan("old", observations)
