"""What the gateway counts. Another collector can be registered with `registry`, and is then served too."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.metrics import disable_created_metrics

_WAIT_BUCKETS_S = (0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 900)


class GatewayMetrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.requests = Counter(
            "hostctl_requests_total",
            "Requests for a model, by the key's name and the HTTP status. 499 is a client that left.",
            ["service", "key", "code"],
            registry=self.registry,
        )
        self.answering = Gauge(
            "hostctl_requests_in_flight", "Requests that a service is answering.", ["service"], registry=self.registry
        )
        self.waiting = Gauge(
            "hostctl_requests_waiting", "Requests that wait for a service.", ["service"], registry=self.registry
        )
        self.waits = Histogram(
            "hostctl_request_wait_seconds",
            "How long requests waited for a load, a swap or a change, of those that had to.",
            ["service"],
            buckets=_WAIT_BUCKETS_S,
            registry=self.registry,
        )
        self.wakes = Counter(
            "hostctl_wakes_total",
            "Loads on demand, by outcome: loaded or failed.",
            ["service", "outcome"],
            registry=self.registry,
        )
        self.idles = Counter(
            "hostctl_idles_total",
            "Stops of on-demand services, by reason: timeout or room.",
            ["service", "reason"],
            registry=self.registry,
        )
