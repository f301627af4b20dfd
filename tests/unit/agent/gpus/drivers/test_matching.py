"""Matching a host's cards to the inventory."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.gpus.drivers import Card, Reading, canonical_pci, find_card, why_missing
from hostctl.agent.gpus.occupancy import pair_cards
from hostctl.agent.messages.service import GpuSpec

A = Card("amd", "0000:03:00.0", "R9700", total_mib=32624, rocm_uuid="GPU-a1")
B = Card("amd", "0000:07:00.0", "R9700", total_mib=32624, rocm_uuid="GPU-b2")
IGPU = Card("amd", "0000:0e:00.0", "Radeon Graphics", total_mib=2048)
SPEC = GpuSpec(name="card", vendor="amd", memory_mib=32768)


@given(st.permutations([A, B, IGPU]))
def test_a_card_is_found_by_what_it_is_in_any_order(cards):
    assert find_card(replace(SPEC, pci="07:00.0"), cards) == B
    assert find_card(replace(SPEC, uuid="gpu-A1"), cards) == A
    assert find_card(SPEC, cards) is None
    assert find_card(SPEC, [card for card in cards if card != B]) == A


def test_an_igpu_never_stands_in_for_a_card_that_has_gone():
    reading = Reading((IGPU,), {})
    (_, card), (undeclared, igpu) = pair_cards([SPEC], reading)
    assert (card, undeclared.name, igpu) == (None, IGPU.pci, IGPU)
    assert "it has Radeon Graphics at 0000:0e:00.0" in why_missing(SPEC, reading).summary


def test_two_cards_that_match_ask_for_an_address():
    assert "Give it a `pci`" in why_missing(SPEC, Reading((A, B), {})).hint


@given(st.integers(0, 0xFFFF), st.integers(0, 255), st.integers(0, 31))
def test_each_spelling_of_an_address_is_the_same_card(domain, bus, slot):
    kernel = f"{domain:04x}:{bus:02x}:{slot:02x}.0"
    assert canonical_pci(f"{domain:08X}:{bus:02X}:{slot:02X}.0") == canonical_pci(kernel) == kernel


def test_the_address_counts_only_for_a_card_whose_uuid_cannot_be_read():
    spec = replace(SPEC, uuid="GPU-ff", pci=A.pci)
    assert find_card(spec, [A, B]) == A
    assert find_card(spec, [replace(A, uuid="another"), B]) is None
    assert find_card(replace(spec, pci=None), [A]) is None
