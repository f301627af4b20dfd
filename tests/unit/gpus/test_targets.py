from types import SimpleNamespace

import pytest

from hostctl.agent.messages.freeing import HoldsReply
from hostctl.errors import InvalidInput, Unreadable
from hostctl.gpus import targets

GPUS = {"a": ["rtx", "twin", "b"], "b": ["twin"]}
FLEET = SimpleNamespace(hosts={name: SimpleNamespace(name=name, gpus=gpus) for name, gpus in GPUS.items()})


def test_a_name_stands_for_a_host_or_else_for_the_one_card_that_has_it():
    assert [targets.with_host(FLEET, name) for name in ("rtx", "b", "b:twin")] == ["a:rtx", "b", "b:twin"]
    with pytest.raises(InvalidInput, match="a:twin, b:twin"):
        targets.with_host(FLEET, "twin")


def test_only_a_single_hold_is_found_and_a_silent_host_does_not_pass_for_one_with_none(monkeypatch):
    def find(**replies):
        monkeypatch.setattr(targets, "ask_all", lambda *_: replies)
        return targets.find_only_hold(FLEET)

    found = find(a=HoldsReply(("rtx",)), b=Unreadable("it is off"))
    assert (found.target, found.warnings) == ("a", ["b could not be asked: it is off"])
    assert find(a=HoldsReply(())).target is None
    with pytest.raises(InvalidInput, match="a:rtx, b:twin"):
        find(a=HoldsReply(("rtx",)), b=HoldsReply(("twin",)))
    with pytest.raises(Unreadable, match="b could not be asked"):
        find(a=HoldsReply(()), b=Unreadable("it is off"))
