"""No unit holds a card that it was not given, by the simulated driver's own account."""

from tests.soak.fleet import CARDS, HOSTS, cards_on
from tests.soak.judges.violation import Violation

# The recorder looks ten times a second, when it gets a turn.
_SEEN_WITHIN_S = 1


def judge_cards(record):
    for host in HOSTS:
        samples = [sample for sample in record.cards if sample.host == host]
        if not any(sample.holders for sample in samples):
            yield Violation(record.ended, f"nothing was recorded of the cards of {host}")
        for sample in samples:
            yield from _judge_moment(record, sample, max(sample.at, record.began))
        # A sample is taken only when the holders change, and a grant can end while they do not.
        for grant in record.grants:
            earlier = [sample for sample in samples if sample.at <= grant.at - _SEEN_WITHIN_S]
            is_stable = not any(abs(sample.at - grant.at) < _SEEN_WITHIN_S for sample in samples)
            if earlier and is_stable:
                yield from _judge_moment(record, earlier[-1], grant.at)
    for act in record.acts:
        if act.harm:
            yield Violation(act.ended, act.harm)


def _judge_moment(record, sample, at):
    for holder in sample.holders:
        card = next((card for card in cards_on(sample.host) if CARDS[card].pci == holder.pci), holder.pci)
        given = [version for version in record.granted(at, at) if version.card == card]
        # A process that is ending has no arguments left to read.
        is_given = any(
            holder.unit == f"{version.service}.service" and holder.served_name in (str(version), "")
            for version in given
        )
        if not is_given and not _is_borrower(record, holder, card, at):
            yield Violation(at, f"{holder.unit} ({holder.served_name}, pid {holder.pid}) holds {card}")


def _is_borrower(record, holder, card, at):
    """Whether it is the soak's own foreign holder, or the command of a loan."""
    if card not in CARDS or holder.unit.removesuffix(".service") in CARDS[card].services:
        return False
    acts = [act for act in record.acts if act.step.card == card and act.began <= at <= act.recovered]
    return any(act.step.kind == "foreign-holder" or act.step.variant == "command" for act in acts)
