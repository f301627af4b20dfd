"""The history agrees with what happened: it lacks nothing, and invents nothing."""

from collections import Counter

from tests.soak.fleet import HOSTS, ON_DEMAND_CARD
from tests.soak.judges.recovery import faults_across
from tests.soak.judges.violation import Violation
from tests.soak.schedule import BOOTS, CHANGES, FAULTS

_OF_THE_MONITOR = ("boot", "down", "recovered")
# An event's time is cut to the second, and a round may report what it saw a moment before.
_EARLY_S = 1
_LATE_S = 20
# An outage is recorded after 30 s, counted from one round of the monitor to another.
_SURELY_RECORDED_S = 65
# It is over after a minute, or for a service that flaps, half as long again as it last stayed up.
_SETTLE_S = 60
_FLAP_FACTOR = 1.5
_TWO_ROUNDS_S = 40


def judge_recorded_changes(record):
    for act in record.acts:
        for command in act.commands:
            events = [event for event in record.history if event.reason == command.reason]
            for problem in _disagreements(record, act, command, events):
                yield Violation(command.ended, f"hostctl {' '.join(command.arguments)} ({command.reason}): {problem}")
    for event in _since_the_start(record):
        if event.action not in _OF_THE_MONITOR and not _acts_behind(record, event, CHANGES):
            yield Violation(event.at, f"the history has a {event.action} on {event.host} that nobody made")


def _disagreements(record, act, command, events):
    is_disturbed = bool(faults_across(record, act))
    own = [event for event in events if event.action == command.arguments[0] and event.host == act.step.host]
    has_worked = command.status == 0 if act.took_effect is None else act.took_effect
    if not own:
        # A command that cannot read its host makes no plan, and so attempts nothing.
        if has_worked or not is_disturbed:
            yield "it is not in the history"
        return
    outcomes = {event.outcome for event in own}
    if has_worked and "done" not in outcomes:
        yield f"it took effect, and the history says {', '.join(sorted(outcomes))}"
    is_known = act.took_effect is not None or command.status == 1
    if is_known and not has_worked and "done" in outcomes:
        yield "it took no effect, and the history says done"
    if act.took_effect and not any(event.service in act.services and event.running for event in own):
        yield f"the history does not have {act.services[0]} running"
    if act.step.kind != "try" and max(Counter(event.service for event in own).values()) > 1:
        yield "it is in the history twice"
    if not is_disturbed and any(event.requests_cut for event in own):
        yield "the history says that it cut requests"


def judge_recorded_boots(record):
    for host in HOSTS:
        made = [act for act in record.acts if act.step.kind in BOOTS and act.step.host == host]
        recorded = [event for event in record.history if event.action == "boot" and event.host == host]
        if len(made) != len(recorded):
            yield Violation(record.ended, f"{host} booted {len(made)} times, and the history says {len(recorded)}")


def judge_recorded_outages(record):
    down_since = {}
    for event in _since_the_start(record):
        key = (event.host, event.service)
        label = f"{event.host}/{event.service}"
        if event.action == "down":
            down_since[key] = event.at
            if not _acts_behind(record, event, FAULTS):
                yield Violation(event.at, f"the history has {label} down with no fault: {event.error or event.reason}")
            elif event.reason == "stopped by hand":
                yield Violation(event.at, f"the history has {label} stopped by hand, which nobody did")
        elif event.action == "recovered" and down_since.pop(key, None) is None:
            yield Violation(event.at, f"the history has {label} recovered, and not down before")
    for (host, service), since in down_since.items():
        if _is_down_in_history(record, host, service, record.ended) and _has_settled(record, host, since):
            yield Violation(record.ended, f"the history still has {host}/{service} down")


def judge_missing_outages(record):
    for act in record.acts:
        for service in _surely_down(record, act):
            if not _is_down_in_history(record, act.step.host, service, act.began, act.recovered + _LATE_S):
                yield Violation(act.recovered, f"the history lacks the outage of {service} in {act.step}")


def _surely_down(record, act):
    """Return the services whose outage must be recorded. A change or a swap may end one before the monitor sees it."""
    is_alone = not any(other is not act and act.began <= other.recovered <= act.recovered + 1 for other in record.acts)
    if not is_alone:
        return []
    is_long = act.step.kind == "foreign-holder" and act.step.seconds >= _SURELY_RECORDED_S
    if (act.step.kind == "hang" or is_long) and act.step.card != ON_DEMAND_CARD:
        return sorted(set(act.services))
    if act.step.kind == "lost-mount" and act.step.seconds >= _LATE_S:
        running = record.granted(act.began, act.began)
        return sorted(each.service for each in running if each.host == act.step.host and each.card != ON_DEMAND_CARD)
    return []


def _is_down_in_history(record, host, service, began, ended=None):
    """Whether it is down at `began`, or goes down by `ended`."""
    events = [event for event in record.history if (event.host, event.service) == (host, service)]
    if ended is None:
        return events[-1].action == "down"
    before = [event for event in events if event.at <= began and event.action in _OF_THE_MONITOR]
    during = [event for event in events if began - _EARLY_S <= event.at <= ended]
    return any(event.action == "down" for event in before[-1:] + during)


def _has_settled(record, host, since):
    acts = [act for act in record.acts if act.step.host == host]
    if not acts:
        return True
    faults = [act for act in acts if act.step.kind in FAULTS] or acts
    settle_s = max(_SETTLE_S, _FLAP_FACTOR * (faults[-1].began - faults[0].began))
    return record.ended - max(since, acts[-1].recovered) > settle_s + _TWO_ROUNDS_S


def _since_the_start(record):
    return [event for event in record.history if event.at >= record.began]


def _acts_behind(record, event, kinds):
    acts = [act for act in record.acts if act.step.kind in kinds and act.step.host == event.host]
    return [act for act in acts if act.began - _EARLY_S <= event.at <= act.recovered + _LATE_S]
