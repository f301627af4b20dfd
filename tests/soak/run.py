"""Carrying out episodes on the lab, and recording what happens. It judges nothing."""

import os
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from pydantic import TypeAdapter

from tests.lab.project import Project
from tests.lab.waiting import wait_until
from tests.soak import faults
from tests.soak.clients import Client, busy_client, steady_clients
from tests.soak.fleet import CHAT_CARD, FIRST_VERSIONS, HOSTS, ON_DEMAND_CARD, Version
from tests.soak.hosts import collect, set_up
from tests.soak.judges.recovery import recovery_limit_s
from tests.soak.owner import Owner
from tests.soak.record import ANSWERED, Act, HistoryEvent, Record, Recovery
from tests.soak.schedule import BOOTS, CHANGES, Episode, Step

_AWAIT_CHANGE = """
    cd /var/lib/hostctl
    timeout 3 sh -c 'until test -e change.json || test -e holds/*.json; do sleep 0.05; done'"""
_BUSY_S = 10
# No error has an excuse between two episodes.
_CALM_S = 3
# A host records its boot in the monitor's first round.
_FIRST_ROUND = "test -e /run/hostctl/monitor.json"


def soak(lab, folder, episodes, seed=0, say=print):
    """Run the episodes, and return the record. It is also saved in the folder, with the hosts' journals."""
    hosts = lab.boot(*HOSTS)
    project = Project(folder / "project")
    set_up(hosts, project)
    record = Record(began=time.time())
    try:
        run = _Run(hosts, project, record, say)
        with _watching_load(record), steady_clients(hosts, record, seed):
            run.play(episodes)
    except (Exception, KeyboardInterrupt):
        record.crashes.append(traceback.format_exc())
    record.ended = time.time()
    for host in hosts:
        with _noting_crash(record):
            host.set_link("up")
            collect(host, record, folder)
    with _noting_crash(record):
        project.hostctl("wiki")
        record.history = TypeAdapter(list[HistoryEvent]).validate_python(project.json("history")["events"])
    record.save(folder / "record.json")
    return record


class _Run:
    def __init__(self, hosts, project, record, say):
        self._hosts = {host.name: host for host in hosts}
        self._project = project
        self._record = record
        self._say = say
        self._owner = Owner(project, record)

    def play(self, episodes):
        """It stops early if the fleet does not recover, since all that followed would fail for that one cause."""
        for episode in episodes:
            needs_a_past = any(step.kind == "rollback" for step in episode.steps) and not self._owner.can_roll_back
            if needs_a_past and not self._play_one(Episode(Step("switch", CHAT_CARD))):
                return
            if not self._play_one(episode):
                return

    def _play_one(self, episode):
        self._say(f"{time.time() - self._record.began:6.0f} s  {', across it '.join(map(str, episode.steps))}")
        known = len(self._record.acts)
        try:
            with self._busy_client(episode.first):
                self._act_out(episode)
            has_recovered = self._recover(episode)
        finally:
            for act in self._record.acts[known:]:
                act.recovered = time.time()
                act.ended = act.ended or act.recovered
        for host in [self._hosts[step.host] for step in episode.steps if step.kind in BOOTS]:
            host.run(f"until {_FIRST_ROUND}; do sleep 0.5; done")
        time.sleep(_CALM_S)
        return has_recovered

    def _busy_client(self, step):
        """It is at another host's gateway, and stops once the first moments are over, to spare the CPU."""
        others = [host for host in self._hosts.values() if host.name != step.host]
        gateway = others[len(self._record.acts) % len(others)]
        names = self._owner.on_card(step.card).names
        # A change must meet a request, which a replica would draw away. In a fault, the replica is to take over.
        name = names[-1] if step.kind in CHANGES else names[0]
        return busy_client(gateway, self._record, name, _BUSY_S)

    def _act_out(self, episode):
        first = episode.first
        if episode.second is None:
            self._carry_out(first)
        elif first.kind in CHANGES:
            with ThreadPoolExecutor(1) as pool:
                change = pool.submit(self._carry_out, first)
                wait_until(lambda: change.done() or self._hosts[first.host].succeeds(_AWAIT_CHANGE), 600)
                time.sleep(episode.delay_s)
                self._carry_out(episode.second)
                change.result()
        else:
            with self._fault(first):
                time.sleep(episode.delay_s)
                self._carry_out(episode.second)

    def _carry_out(self, step):
        if step.kind in CHANGES:
            act = self._begin(step)
            self._owner.change(act)
            act.ended = time.time()
        else:
            with self._fault(step):
                pass

    @contextmanager
    def _fault(self, step):
        """It lasts for the block, and at least for its own time."""
        act = self._begin(step)
        with faults.BY_KIND[step.kind](self._hosts[step.host], act):
            ends_at = time.time() + step.seconds
            yield
            time.sleep(max(0, ends_at - time.time()))
        act.ended = time.time()

    def _begin(self, step):
        act = Act(step, time.time())
        self._record.acts.append(act)
        return act

    def _recover(self, episode):
        """Wait until the fleet is whole, or clearly will not be, and return which. Only requests and `status` look."""
        began = time.time()
        acceptable = self._owner.acceptable

        def has_time():
            return time.time() - began < recovery_limit_s(self._record, began, time.time())

        # Asking for both on-demand models costs two loads. Where nothing happened, the steady clients ask enough.
        hosts = {step.host for step in episode.steps}
        found = self._find_versions(
            {each for each in acceptable[0] if each.card == ON_DEMAND_CARD and each.host not in hosts}
        )
        while found not in acceptable and has_time():
            time.sleep(2)
            found = self._find_versions(found & frozenset.intersection(*acceptable))
        self._owner.accept(found)
        complaint = self._check_status()
        while complaint and has_time():
            time.sleep(5)
            complaint = self._check_status()
        self._record.recoveries.append(Recovery(began, time.time(), acceptable, found, complaint))
        return found in acceptable and not complaint

    def _find_versions(self, known):
        """Return the versions that answer through every gateway. Those that are known are not asked again."""
        found = set(known)
        names = {version.names[-1] for version in FIRST_VERSIONS} - {version.names[-1] for version in known}
        for name in sorted(names):
            answers = set()
            for host in self._hosts.values():
                with closing(Client(host, self._record)) as client:
                    request = client.ask(name)
                answers.add(request.answered_by)
                if request.outcome != ANSWERED:
                    break
            if len(answers) == 1 and request.outcome == ANSWERED:
                found.add(Version.parse(request.answered_by))
        return frozenset(found)

    def _check_status(self):
        done = self._project.hostctl("status", "--check", expect=None)
        if done.returncode == 0:
            return ""
        return f"exit status {done.returncode}: {done.stdout}{done.stderr}"


@contextmanager
def _watching_load(record):
    stop = threading.Event()

    def watch():
        while not stop.is_set():
            record.loads.append((time.time(), os.getloadavg()[0] / len(os.sched_getaffinity(0))))
            stop.wait(5)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        stop.set()


@contextmanager
def _noting_crash(record):
    """What cannot be fetched must not cost the rest of the evidence."""
    try:
        yield
    except Exception:
        record.crashes.append(traceback.format_exc())
