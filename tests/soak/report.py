"""The verdict on a record, and its timeline."""

from collections import Counter
from datetime import UTC, datetime
from itertools import groupby
from textwrap import indent

from tests.soak.judges import cards, gateways, history, recovery, requests
from tests.soak.record import ANSWERED
from tests.soak.schedule import CHANGES, FAULTS

PROMISES = {
    "every request is answered, or gets a prompt and true error": (
        requests.judge_answers,
        requests.judge_errors,
        requests.judge_promptness,
    ),
    "no request is lost to a planned change": (requests.judge_losses,),
    "each change ends as it must": (recovery.judge_commands,),
    "the fleet returns to its wanted state by itself": (recovery.judge_recoveries,),
    "no unit holds a card that it was not given": (cards.judge_cards,),
    "the history agrees with what happened": (
        history.judge_recorded_changes,
        history.judge_recorded_boots,
        history.judge_recorded_outages,
        history.judge_missing_outages,
    ),
    "the gateway's memory and open files stay flat": (gateways.judge_gateways,),
    "nothing ends in a traceback": (recovery.judge_crashes,),
}
_MOST_SHOWN = 10


def judge(record):
    """Return the violations of each promise."""
    return {
        promise: sorted(violation for each in judges for violation in each(record))
        for promise, judges in PROMISES.items()
    }


def describe(record, verdict):
    """Return the figures and the verdict, after the timeline if anything is wrong."""
    lines = []
    if any(verdict.values()):
        lines += [timeline(record, verdict), ""]
    lines += [*_figures(record), ""]
    for promise, violations in verdict.items():
        lines.append(f"{'FAILED' if violations else 'ok':<7}{promise}")
        lines += [f"         {_clock(each.at)}  {each.text}" for each in violations[:_MOST_SHOWN]]
        if len(violations) > _MOST_SHOWN:
            lines.append(f"         and {len(violations) - _MOST_SHOWN} more")
    return "\n".join(lines)


def timeline(record, verdict):
    """Times are in UTC, as in the journals."""
    entries = [(each.at, f"VIOLATION {each.text}") for found in verdict.values() for each in found[:_MOST_SHOWN]]
    for act in record.acts:
        entries.append((act.began, f"BEGIN {act.step} {' '.join(act.services)}"))
        entries.append((act.ended, f"END {act.step.kind}"))
        for command in act.commands:
            typed = f"hostctl {' '.join(command.arguments)} ({command.reason}) exited {command.status}"
            entries.append((command.ended, f"{typed}\n{indent(command.output.rstrip(), ' ' * 16)}"))
    for each in record.recoveries:
        entries.append((each.ended, f"the wait for a recovery ends after {each.ended - each.began:.0f} s"))
    for event in record.history:
        words = [event.host, event.service, event.action, event.outcome, event.reason, event.error]
        entries.append((event.at, f"history: {' '.join(filter(None, words))}"))
    entries += _runs_of_errors(record)
    return "\n".join(f"{_clock(at)}  {text}" for at, text in sorted(entries, key=lambda entry: entry[0]))


def _runs_of_errors(record):
    """Errors that are alike and follow one another take one line."""
    entries = []
    in_order = sorted(record.requests, key=lambda request: (request.name, request.gateway, request.ended))
    for (name, gateway, outcome), alike in groupby(in_order, lambda each: (each.name, each.gateway, each.outcome)):
        if outcome != ANSWERED:
            first, *rest = alike
            text = f"{name} through {gateway}: {outcome} after {first.ended - first.began:.1f} s, {first.text!r}"
            if rest:
                text += f", and {len(rest)} more until {_clock(rest[-1].ended)}"
            entries.append((first.ended, text))
    return entries


def _figures(record):
    kinds = [act.step.kind for act in record.acts]
    lines = [
        f"{(record.ended - record.began) / 60:.1f} minutes, at a load of up to "
        f"{max((load for _, load in record.loads), default=0):.1f} a core",
        _count("requests", [request.outcome for request in record.requests]),
        _count("changes", [kind for kind in kinds if kind in CHANGES]),
        _count("faults", [kind for kind in kinds if kind in FAULTS]),
        f"the slowest recovery took {max((each.ended - each.began for each in record.recoveries), default=0):.0f} s",
    ]
    if life := max(gateways.gateway_lives(record), key=len, default=None):
        (memory_before, files_before), (memory_after, files_after) = gateways.floors(life)
        lines.append(
            f"the gateway of {life[0].host} went from {memory_before} to {memory_after} KiB, "
            f"and from {files_before} to {files_after} open files"
        )
    return lines


def _count(noun, items):
    return f"{len(items)} {noun}: " + ", ".join(f"{count} {item}" for item, count in Counter(items).most_common())


def _clock(at):
    return datetime.fromtimestamp(at, UTC).strftime("%H:%M:%S.%f")[:-5]
