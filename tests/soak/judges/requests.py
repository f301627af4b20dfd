"""Every request is answered, or gets a prompt and true error; and none is lost to a planned change."""

from tests.soak.fleet import DRAIN_TIMEOUT_S, ON_DEMAND_CARD, cards_serving, host_with
from tests.soak.judges.violation import Violation
from tests.soak.record import ANSWERED, CUT, ENGINE_ERROR, LOADING, NO_CONNECTION, TIMED_OUT
from tests.soak.schedule import BOOTS, CHANGES, FAULTS

# The server that had the request went away.
_LOST = {"bad_gateway", CUT}
_DOWN = {"unreachable", LOADING}
_CRASHED = _LOST | _DOWN | {"exited"}
# What may be said of a service under each kind of step. A change that is not here excuses nothing.
_TRUE_ERRORS = {
    "loan": _DOWN | {"held"},
    "kill": _CRASHED,
    "hang": _CRASHED,
    "foreign-holder": _CRASHED | {"no_room"},
    "lost-mount": _LOST | _DOWN | {"not_mounted", "cancelled", ENGINE_ERROR},
    "cut-link": _LOST | {"host_down"},
    "reboot": _LOST | _DOWN | {"host_down", "cancelled", ENGINE_ERROR},
    "power-cut": _LOST | _DOWN | {"host_down"},
}
_OF_A_WHOLE_HOST = ("lost-mount", "cut-link", "full-disk", *BOOTS)
_NO_REPLY = (NO_CONNECTION, CUT, TIMED_OUT)

# On an idle machine an answer takes a tenth of a second, and a swap two. Only this part of a limit grows with load.
_WORK_S = 5
_LOAD_S = 10
# A gateway gives up on a silent peer after 20 s and one more connection. A hang takes two or three rounds to be seen.
_NOTICED_WITHIN_S = {"cut-link": 27, "power-cut": 27, "reboot": 5, "hang": 60}


def judge_answers(record):
    """An answer comes from a service that has the name, and was meant to run."""
    for request in record.requests:
        if request.outcome == ANSWERED:
            granted = record.granted(request.began, request.ended)
            if request.answered_by not in [str(version) for version in granted if request.name in version.names]:
                yield Violation(request.ended, f"{_describe(request)}, by {request.answered_by}, which should not be")


def judge_errors(record):
    """An error names a cause that was there, unless it is one that `judge_losses` reports."""
    for request in record.requests:
        if _is_unexplained(record, request) and not _met_only_changes(record, request):
            yield Violation(request.ended, f"{_describe(request)}, and no fault explains that")
        elif request.status == 503 and request.outcome != LOADING and not request.has_retry_after:
            yield Violation(request.ended, f"{_describe(request)}, with no Retry-After")


def judge_losses(record):
    for request in record.requests:
        if _is_unexplained(record, request) and _met_only_changes(record, request):
            yield Violation(request.ended, f"{_describe(request)}, during a planned change")


def judge_promptness(record):
    for request in record.requests:
        # Nobody is there to be prompt.
        if any(act.step.kind in ("cut-link", "power-cut") for act in _at_its_gateway(record, request)):
            continue
        limit_s = _limit_s(record, request)
        if request.ended - request.began > limit_s:
            yield Violation(request.ended, f"{_describe(request)}, and the limit was {limit_s:.0f} s")


def _limit_s(record, request):
    cards = cards_serving(request.name)
    acts = _on_its_hosts(record, request)
    work_s = _WORK_S
    if ON_DEMAND_CARD in cards or acts:
        work_s += _LOAD_S
    limit_s = work_s * record.slowness(request.began, request.ended)
    kinds = {act.step.kind for act in acts if any(_touches(act, card) for card in cards)}
    limit_s += sum(_NOTICED_WITHIN_S.get(kind, 0) for kind in kinds)
    if "hang" in kinds and kinds & set(CHANGES):
        # The monitor leaves the service to the change, which waits for the requests that are stuck in it.
        limit_s += DRAIN_TIMEOUT_S
    return limit_s


def _is_unexplained(record, request):
    if request.outcome == ANSWERED:
        return False
    for act in _at_its_gateway(record, request):
        if request.outcome in _NO_REPLY and act.step.variant != "gateway":
            return False
        if request.outcome == CUT or (request.outcome in ("host_down", "bad_gateway") and act.step.kind == "cut-link"):
            return False

    by_card = [_true_errors(record, request, card) for card in cards_serving(request.name)]
    if not any(request.outcome in errors for errors in by_card):
        return True
    # A request that a server had taken cannot be sent again. Any other must go to a replica that is well.
    return request.outcome not in (*_LOST, ENGINE_ERROR) and not all(by_card)


def _true_errors(record, request, card):
    errors = set()
    for act in _meanwhile(record, request):
        if act.step.variant == "gateway" and _touches(act, card):
            errors |= _LOST
        elif _touches(act, card):
            errors |= _TRUE_ERRORS.get(act.step.kind, set())
    return errors


def _touches(act, card):
    if act.step.kind in _OF_A_WHOLE_HOST or act.step.variant == "gateway":
        return act.step.host == host_with(card)
    return act.step.card == card


def _meanwhile(record, request):
    return [act for act in record.acts if act.began <= request.ended and request.began <= act.recovered]


def _at_its_gateway(record, request):
    """Return the faults that took away the gateway that the client itself talks to."""
    acts = [act for act in _meanwhile(record, request) if act.step.host == request.gateway]
    return [act for act in acts if act.step.ends_gateway or act.step.kind == "cut-link"]


def _on_its_hosts(record, request):
    hosts = {request.gateway, *map(host_with, cards_serving(request.name))}
    return [act for act in _meanwhile(record, request) if act.step.host in hosts]


def _met_only_changes(record, request):
    kinds = {act.step.kind for act in _on_its_hosts(record, request)}
    return bool(kinds & set(CHANGES)) and not kinds & set(FAULTS)


def _describe(request):
    seconds = request.ended - request.began
    return f"{request.name} through {request.gateway}: {request.outcome} after {seconds:.1f} s ({request.text!r})"
