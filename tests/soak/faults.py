"""The faults. Each is a block: its cause is there from the block's start, and gone at its end."""

from contextlib import contextmanager

from tests.lab.waiting import wait_until
from tests.soak.fleet import CARDS
from tests.soak.hosts import MOUNT, NAS

STRANGER = "stranger.service"
_STATE = "/var/lib/hostctl"
# A tmpfs would not outlast a boot, so the state is on one only during the fault. No round may write during a move.
_MOVE_STATE = """\
set -e
systemctl stop hostctl-monitor.timer
while systemctl list-jobs | grep -q hostctl-monitor.service; do sleep 0.1; done
{}
systemctl start hostctl-monitor.timer
"""
_ONTO_SMALL_DISK = f"""\
mkdir -p /srv/small /srv/large
mount --bind --make-private {_STATE} /srv/large
mount -t tmpfs -o size=24m tmpfs /srv/small
cp -a {_STATE}/. /srv/small
if head -c 25M /dev/zero >/srv/small/junk; then exit 1; fi
mount --bind /srv/small {_STATE}"""
_OFF_SMALL_DISK = f"""\
rm /srv/small/junk
find /srv/large -mindepth 1 -delete
cp -a /srv/small/. /srv/large
umount --lazy {_STATE} /srv/small /srv/large"""


def _signal_services(host, card, signal):
    """Signal the services that are on a card, and return their names. Between two of them there may be none."""
    script = f"""
        for name in {" ".join(CARDS[card].services)}; do
            pid=$(systemctl show -P MainPID $name)
            if [ $pid != 0 ] && kill -{signal} $pid; then echo $name; fi
        done"""
    return tuple(host.output(script).split())


@contextmanager
def kill(host, act):
    if act.step.variant == "gateway":
        host.run("systemctl kill --signal=KILL hostctl-gateway")
    else:
        act.services = _signal_services(host, act.step.card, "KILL")
    yield


@contextmanager
def hang(host, act):
    act.services = _signal_services(host, act.step.card, "STOP")
    yield


@contextmanager
def foreign_holder(host, act):
    """The card's service crashes, and another program takes its memory before it is back."""
    card = CARDS[act.step.card]
    grab = f"until hold {card.service_mib} --device {card.device} -- sh -c 'touch /run/held; exec sleep infinity'"
    host.write("/srv/stranger", f"{grab} 2>/dev/null; do sleep 0.1; done")
    host.run(f"rm -f /run/held; systemd-run --quiet --collect --unit {STRANGER} sh /srv/stranger")

    def is_taken():
        act.services += _signal_services(host, act.step.card, "KILL")
        return host.succeeds("timeout 2 sh -c 'until test -e /run/held; do sleep 0.1; done'")

    wait_until(is_taken, what="the foreign holder to get the card")
    holders = host.holders()[card.pci]
    yield
    if not holders.keys() & host.holders()[card.pci].keys():
        act.harm = "the foreign holder was ended"
    host.run(f"systemctl stop {STRANGER}", check=False)


@contextmanager
def lost_mount(host, act):
    host.run(f"rmdir {NAS}")
    # A start that needs the mount cancels the job that unmounts it.
    wait_until(lambda: host.succeeds(f"systemctl stop {MOUNT} && ! mountpoint -q {MOUNT}"), what="the unmount")
    yield
    host.run(f"mkdir {NAS}; systemctl start {MOUNT}")


@contextmanager
def cut_link(host, act):
    host.set_link("down")
    yield
    host.set_link("up")


@contextmanager
def full_disk(host, act):
    host.run(_MOVE_STATE.format(_ONTO_SMALL_DISK))
    yield
    host.run(_MOVE_STATE.format(_OFF_SMALL_DISK))


@contextmanager
def reboot(host, act):
    previous = host.boot_time()
    host.run("systemctl reboot", check=False)
    yield
    host.wait_for_boot(previous)


@contextmanager
def power_cut(host, act):
    # With the link up, the kernel would close the host's connections, which a dead machine cannot do.
    host.set_link("down")
    host.power_off()
    yield
    host.set_link("up")
    host.power_on()


BY_KIND = {
    "kill": kill,
    "hang": hang,
    "foreign-holder": foreign_holder,
    "lost-mount": lost_mount,
    "cut-link": cut_link,
    "full-disk": full_disk,
    "reboot": reboot,
    "power-cut": power_cut,
}
