"""`@frozen` beside the standard library's own frozen dataclass."""

import pickle
from dataclasses import FrozenInstanceError, asdict, dataclass, field, replace

import pytest

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.failure import Failure


def classes(decorate, decorate_kw_only):
    @decorate
    class Base:
        name: str
        size: int = 1
        key: str = field(default="hush", repr=False, compare=False)

    @decorate_kw_only
    class Child(Base):
        tags: list = field(default_factory=list)

    return Base, Child


def outcome(use, *made):
    try:
        return repr(use(*made))
    except (TypeError, FrozenInstanceError) as error:
        return type(error)


@pytest.mark.parametrize(
    "use",
    [
        lambda base, child: base("a", 2),
        lambda base, child: child("a", tags=[1], size=3),
        lambda base, child: base(),
        lambda base, child: base("a", name="b"),
        lambda base, child: base("a", colour="red"),
        lambda base, child: child("a", 1, "key", []),
        lambda base, child: (base("a") == base("a", key="other"), base("a") == base("b"), base("a") == child("a")),
        lambda base, child: hash(base("a")),
        lambda base, child: hash(child("a")),
        lambda base, child: child("a").tags is child("a").tags,
        lambda base, child: setattr(base("a"), "name", "b"),
        lambda base, child: delattr(base("a"), "name"),
        lambda base, child: asdict(replace(child("a"), size=2)),
        lambda base, child: (vars(child("a")), child.__match_args__),
    ],
)
def test_it_behaves_as_a_frozen_dataclass(use):
    ours = classes(frozen, frozen(kw_only=True))
    standard = classes(dataclass(frozen=True), dataclass(frozen=True, kw_only=True))

    assert outcome(use, *ours) == outcome(use, *standard)


def test_it_can_be_pickled():
    assert pickle.loads(pickle.dumps(Failure("no"))) == Failure("no")
