"""What the other hosts' gateways serve. Their last answers are kept, so that a host which is down is not unknown."""

import asyncio
import json
import logging
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import aiohttp

from hostctl.agent.errors import Unknown
from hostctl.agent.gateway.sessions import new_session, own_headers
from hostctl.agent.messages.codec import decode
from hostctl.agent.messages.gateway import GatewayConfig
from hostctl.agent.messages.routes import Offer, OfferList
from hostctl.agent.state.documents import read_document, write_document

OFFERS_PATH = "/hostctl/offers"
_ASK_TIMEOUT = aiohttp.ClientTimeout(total=3)
_LONGEST_WAIT_S = 1.0
# Gateways that are deployed together start one after the other, and until one is heard its models are unknown.
_UNHEARD_PEER_S = 2.0


class Peers:
    def __init__(self, cache_file: Path) -> None:
        self.session = new_session()
        self.down: set[str] = set()
        self.sent: Counter[str] = Counter()
        """How many requests of this gateway each of their services has now, by label."""
        self._cache_file = cache_file
        self._offers: dict[str, tuple[Offer, ...]] = {}
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._asked_at: dict[str, float] = {}
        self._stored = OfferList()
        with suppress(Unknown):
            self._stored = read_document(cache_file, OfferList) or OfferList()
        for offer in self._stored.offers:
            self._offers[offer.host] = (*self._offers.get(offer.host, ()), offer)

    def offers(self, urls: Mapping[str, str]) -> list[Offer]:
        offers = []
        for host in urls:
            for offer in self._offers.get(host, ()):
                sent = self.sent[offer.label]
                offers.append(replace(offer, requests=offer.requests + sent) if sent else offer)
        return offers

    def ask_in_background(self, config: GatewayConfig, older_than_s: float) -> None:
        now = time.monotonic()
        for host, url in config.settings.peers.items():
            pause_s = older_than_s if host in self._offers else min(older_than_s, _UNHEARD_PEER_S)
            is_stale = host not in self._asked_at or now - self._asked_at[host] >= pause_s
            if is_stale and host not in self._asking:
                self._asked_at[host] = now
                key = config.keys.get(config.settings.peer_keys.get(host, ""))
                self._asking[host] = asyncio.create_task(self._ask(host, url, key))

    async def ask_now(self, config: GatewayConfig) -> None:
        """Ask them all, and wait a moment for their answers. One that is down keeps nobody waiting for long."""
        self.ask_in_background(config, older_than_s=0)
        if self._asking:
            await asyncio.wait(self._asking.values(), timeout=_LONGEST_WAIT_S)

    async def close(self) -> None:
        for task in list(self._asking.values()):
            task.cancel()
        await self.session.close()

    async def _ask(self, host: str, url: str, key: str | None) -> None:
        try:
            answer = await self._fetch(url, key)
        except (aiohttp.ClientError, asyncio.TimeoutError, ValueError) as error:
            if host not in self.down:
                logging.warning("the gateway of %s, at %s, cannot be asked: %s", host, url, str(error) or "no answer")
            self.down.add(host)
        else:
            self.down.discard(host)
            # An address that leads to some other gateway, or back to this one, offers nothing.
            self._offers[host] = tuple(self._without_own_requests(each) for each in answer.offers if each.host == host)
            self._store()
        finally:
            del self._asking[host]

    def _without_own_requests(self, offer: Offer) -> Offer:
        return replace(offer, requests=max(0, offer.requests - self.sent[offer.label]))

    async def _fetch(self, url: str, key: str | None) -> OfferList:
        headers = own_headers(key)
        async with self.session.get(
            url + OFFERS_PATH, headers=headers, timeout=_ASK_TIMEOUT, allow_redirects=False
        ) as reply:
            if reply.status == 401:
                raise ValueError("it has no key in common with this gateway")
            if reply.status != 200:
                raise ValueError(f"it answers HTTP {reply.status}")
            return decode(OfferList, json.loads(await reply.read()))

    def _store(self) -> None:
        names = [replace(offer, is_loaded=False, requests=0) for each in self._offers.values() for offer in each]
        if OfferList(tuple(names)) != self._stored:
            self._stored = OfferList(tuple(names))
            with suppress(OSError):
                write_document(self._cache_file, self._stored, 0o600)
