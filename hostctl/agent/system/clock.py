"""The time, and waiting. A test's clock lets a time-out pass at once."""

import time

from hostctl.agent.messages.events import format_time


class Clock:
    def monotonic(self) -> float:
        """Seconds since the boot, which every process on the host agrees on."""
        return time.monotonic()

    def time(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def timestamp(self) -> str:
        """The time as events and records store it."""
        return format_time(self.time())
