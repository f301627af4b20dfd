"""The simulated GPU driver of one lab host. It sleeps until a client arrives, a client dies or a fault is switched."""

import contextlib
import json
import os
import select
import socket
import struct
import time
from pathlib import Path

import kernel
import selection

SETTINGS = Path("/etc/gpu-sim.json")
NVML_ERRORS = {"ok": 0, "absent": 9, "mismatch": 18, "hang": 0}
# What llama.cpp's --fit leaves free, and what a process holds with no layer on the card.
SPILL_MARGIN_MIB = 1024
CONTEXT_MIB = 64


class Driver:
    def __init__(self):
        self.settings = json.loads(SETTINGS.read_text())
        self.clients = []
        self.loads_at = time.monotonic() + self.settings["driver_delay_s"]
        self.enumerated = None

    def health(self):
        return "absent" if time.monotonic() < self.loads_at else self.settings["driver"]

    def cards(self):
        order = self.settings["order"]
        cards = sorted(self.settings["cards"], key=lambda card: order.index(card["pci"]) if order else 0)
        return [self.describe(card, index) for index, card in enumerate(cards)]

    def describe(self, card, index):
        pci = card["pci"]
        clients = [client for client in self.clients if client["pci"] == pci]
        nvidia = ["/dev/nvidiactl", "/dev/nvidia-uvm", f"/dev/nvidia{index}"]
        amd = ["/dev/kfd", f"/dev/dri/renderD{128 + index}"]
        return card | {
            "nodes": nvidia if card["vendor"] == "nvidia" else amd,
            "lost": pci in self.settings["lost"],
            "suspended": pci in self.settings["suspended"],
            "used_mib": card["idle_mib"] + self.settings["unattributed_mib"] + sum(client["mib"] for client in clients),
            "clients": [client for client in clients if client["freed_at"] is None],
        }

    def publish(self):
        now = time.monotonic()
        self.clients = [client for client in self.clients if client["freed_at"] is None or client["freed_at"] > now]
        cards, health = self.cards(), self.health()
        layout = (health != "absent", [card["pci"] for card in cards])
        if layout != self.enumerated:
            kernel.enumerate_cards(cards, loaded=health != "absent")
            self.enumerated = layout
        if health != "absent" and (amd := [card for card in cards if card["vendor"] == "amd"]):
            kernel.show_amd_memory(amd, hang=health == "hang")
        for card in cards:
            if card["unified"]:
                kernel.show_meminfo(card["memory_mib"], self.room(card))
        kernel.write(kernel.RUN / "nvml", self.for_nvml([card for card in cards if card["vendor"] == "nvidia"]))
        kernel.write(kernel.RUN / "state.json", json.dumps(self.settings | {"cards": cards, "driver": health}))

    def room(self, card):
        taken = self.settings["system_mib"] if card["unified"] else card["reserved_mib"]
        return card["memory_mib"] - card["used_mib"] - taken

    def for_nvml(self, cards):
        flags = [self.health() == "hang", self.settings["process_figures"], self.settings["gb10_lies"]]
        lines = [f"driver {NVML_ERRORS[self.health()]} {' '.join(str(int(flag)) for flag in flags)}"]
        for index, card in enumerate(cards):
            numbers = [int(card[key]) for key in ("memory_mib", "reserved_mib", "used_mib", "unified", "lost")]
            lines += [f"card {card['pci']} {card['uuid']} {card['arch']} {' '.join(map(str, numbers))} {card['model']}"]
            lines += [f"client {index} {c['kind'][0]} {c['pid']} {c['mib']}" for c in card["clients"]]
        return "\n".join(lines)

    def change(self, changes):
        self.settings |= changes
        if "driver_delay_s" in changes:
            self.loads_at = time.monotonic() + changes["driver_delay_s"]
        SETTINGS.write_text(json.dumps(self.settings))
        return "ok"

    def allocate(self, pid, mib, kind, wanted, opened):
        words = Path(f"/proc/{pid}/environ").read_text(errors="replace").split("\0")
        working = [card for card in self.cards() if self.health() in ("ok", "hang") and not card["lost"]]
        environment = dict(word.partition("=")[::2] for word in words)
        visible = selection.device_names(working, environment, opened)
        if wanted.startswith("Vulkan"):
            visible = selection.vulkan_devices(working, environment, opened)
            kind = "graphics"
        names = {"all": list(visible), "first": list(visible)[:1] or ["GPU"]}.get(wanted, wanted.split(","))
        if kind == "spill":
            kind = "compute"
            rooms = [self.room(visible[name]) - SPILL_MARGIN_MIB for name in names if name in visible]
            mib = max(CONTEXT_MIB, min([mib, *rooms]))
        for name in names:
            if name not in visible:
                return f"invalid device: {name}"
            if mib > self.room(visible[name]):
                return f"allocating {mib}.00 MiB on device {name} failed: out of memory"
        cards = [visible[name] for name in names]
        if amd := [card for card in cards if card["vendor"] == "amd"]:
            kernel.show_fdinfo(pid, amd, mib)
        for card in cards:
            client = {"pid": pid, "pidfd": os.pidfd_open(pid), "mib": mib, "kind": kind, "pci": card["pci"]}
            self.clients.append(client | {"freed_at": None})
        return "ok"

    def answer(self, connection):
        pid, _, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        verb, _, rest = connection.recv(65536).decode().partition(" ")
        if verb == "set":
            reply = self.change(json.loads(rest))
        elif verb == "hold":
            mib, kind, wanted, *opened = rest.split()
            reply = self.allocate(pid, int(mib), kind, wanted, opened)
        else:
            return
        self.publish()
        connection.send(reply.encode())

    def serve(self, listener):
        while True:
            now = time.monotonic()
            self.publish()
            alive = {client["pidfd"]: client for client in self.clients if client["freed_at"] is None}
            due = [client["freed_at"] for client in self.clients if client["freed_at"] is not None]
            due += [self.loads_at] if self.loads_at > now else []
            ready, _, _ = select.select([listener, *alive], [], [], max(min(due) - now, 0) if due else None)
            for pidfd in alive.keys() & set(ready):
                os.close(pidfd)
                alive[pidfd]["freed_at"] = time.monotonic() + self.settings["release_delay_s"]
            if listener in ready:
                # A client may die at any moment of its request.
                with listener.accept()[0] as connection, contextlib.suppress(OSError):
                    self.answer(connection)


def main():
    driver = Driver()
    kernel.take_over(driver.cards())
    driver.publish()
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(str(kernel.RUN / "socket"))
    (kernel.RUN / "socket").chmod(0o666)
    listener.listen(64)
    socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
    driver.serve(listener)


if __name__ == "__main__":
    main()
