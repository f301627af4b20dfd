"""What the gateway counts. Another collector can be registered with `registry`, and is then served too."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.metrics import disable_created_metrics

from hostctl.agent.gateway.answer_meter import AnswerMeter

_FIRST_TOKEN_BUCKETS_S = (0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 300)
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
            ["service", "key"],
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
        self.tokens = Counter(
            "hostctl_tokens_total",
            "Tokens that the answers reported, by kind: prompt or completion.",
            ["service", "key", "kind"],
            registry=self.registry,
        )
        self.first_tokens = Histogram(
            "hostctl_time_to_first_token_seconds",
            "From a request's arrival to the first piece of its streamed answer, with any wait for a load.",
            ["service", "key"],
            buckets=_FIRST_TOKEN_BUCKETS_S,
            registry=self.registry,
        )
        self.speeds: dict[str, float] = {}
        """The tokens a second of each service's last answer that showed them."""

    def count_answer(self, service: str, key_name: str, arrived: float, meter: AnswerMeter) -> None:
        if meter.is_stream and meter.first_piece_at is not None:
            self.first_tokens.labels(service, key_name).observe(meter.first_piece_at - arrived)
        for kind, count in (("prompt", meter.prompt_tokens()), ("completion", meter.completion_tokens())):
            if count is not None:
                self.tokens.labels(service, key_name, kind).inc(count)
        if speed := meter.tokens_per_second():
            self.speeds[service] = speed
