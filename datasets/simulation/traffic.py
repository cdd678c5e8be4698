"""The one process behind every simulated format: everyday traffic, probes and attacks, as a stream of events."""

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from benchmark.datasets.schema import Ints
from benchmark.datasets.settings import Settings
from benchmark.datasets.simulation.network import LEAST_QUIET, LINK_SHARES, LINKS, PORTS, Hop, Network, walk, waves

MOST_EVENTS_A_WINDOW = 2_000_000
BATCH = 50_000
DAY = 86_400
STRAYS = 0.02
"""The share of everyday events that leave the usual links."""
ANNOUNCED = 0.85
"""The chance that a new hop is probed beforehand."""


class Role(IntEnum):
    EVERYDAY = 0
    PROBE = 1
    """Visible in the traffic, and never labelled."""
    ATTACK = 2


FAILURE_CHANCE = np.array([0.04, 0.7, 0.1])
"""By role."""


class Scenario(Settings):
    """The size and the pace of a simulation. Each format sets its own defaults."""

    seed: int = Field(0, ge=0)
    hosts: int = Field(100, ge=6, le=200_000)
    windows: int = Field(480, ge=1, le=50_000)
    events: int = Field(200_000, ge=1)
    """Everyday rows of the whole log. Probes and attacks come on top."""
    campaigns: int = Field(2, ge=0, le=100)
    """Campaigns that run side by side in each wave."""
    wave_windows: int = Field(6, ge=1, le=100)
    """The longest wave. The shortest lasts half as long."""
    quiet_windows: float = Field(12, ge=LEAST_QUIET)
    """The mean gap between two waves."""
    decoys: float = Field(1, ge=0, le=10)
    """Harmless walks that probe as a campaign does, for each campaign."""

    @model_validator(mode="after")
    def _fits_in_memory(self) -> "Scenario":
        if self.events > MOST_EVENTS_A_WINDOW * self.windows:
            raise ValueError(f"A simulated window holds at most {MOST_EVENTS_A_WINDOW:,} events: set more windows.")
        return self


class Traffic:
    """Events in time order: `ms`, `source`, `destination`, `port`, `role` and `failed`."""

    def __init__(self, scenario: Scenario, starts: Ints, window_seconds: int, local_share: float = 0) -> None:
        """`starts` holds each window's first second on the local clock. Local events have one host at both ends."""
        self._random = np.random.default_rng(scenario.seed)
        self._scenario, self._starts, self._window_ms = scenario, starts, window_seconds * 1000
        self._local_share = local_share
        self.network = Network.draw(scenario.hosts, self._random)
        # A burst must grow with the noise of a link's everyday count, or a larger log would hide it.
        self._burst = 4 * max(1.0, np.sqrt(scenario.events / scenario.windows / scenario.hosts / LINKS))
        self._bursts: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
        """By window: source, link, role and number of events."""
        self._plan()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        load = np.array([self.network.busyness(start % DAY).sum() for start in self._starts])
        counts = self._random.multinomial(self._scenario.events, load / load.sum())
        pending: list[Ints] = []
        rows = 0
        for window, count in enumerate(counts):
            pending.append(self._window(window, count))
            rows += pending[-1].shape[1]
            if rows >= BATCH or window == len(counts) - 1:
                names = "ms", "source", "destination", "port", "role", "failed"
                events = pl.DataFrame(dict(zip(names, np.hstack(pending), strict=True)))
                yield from events.cast({"failed": pl.Boolean}).iter_slices(BATCH)
                pending, rows = [], 0

    def _plan(self) -> None:
        scenario, random = self._scenario, self._random
        for wave in waves(scenario.windows, scenario.wave_windows, scenario.quiet_windows, random):
            for _ in range(scenario.campaigns):
                self._carry_out(walk(self.network, wave, random), Role.ATTACK)
            for start in random.integers(scenario.windows, size=random.poisson(scenario.decoys * scenario.campaigns)):
                self._carry_out(walk(self.network, range(start, start + len(wave)), random), Role.EVERYDAY)

    def _carry_out(self, hops: list[Hop], role: Role) -> None:
        random = self._random
        for hop in hops:
            self._bursts[hop.window].append((hop.source, hop.link, role, 1 + random.poisson(self._burst / 2)))
            if hop.fresh and random.random() < ANNOUNCED:
                interest = np.where(np.arange(LINKS) == hop.link, 1.5, 0.2) * self._burst
                for window in range(hop.window - random.integers(1, 3), hop.window):
                    probes = enumerate(random.poisson(interest))
                    self._bursts[window] += [(hop.source, link, Role.PROBE, count) for link, count in probes]

    def _window(self, window: int, everyday: int) -> Ints:
        network, random = self.network, self._random
        busy = network.busyness(self._starts[window] % DAY)
        bursts = np.array(self._bursts[window], np.int64).reshape(-1, 4)
        usual = (
            random.choice(network.hosts, everyday, p=busy / busy.sum()),
            random.choice(LINKS, everyday, p=LINK_SHARES),
            np.full(everyday, Role.EVERYDAY),
        )
        source, link, role = np.hstack([usual, np.repeat(bursts[:, :3], bursts[:, 3], axis=0).T])
        size = len(source)
        destination, port = network.links[source, link], network.ports[source, link]

        strays = np.flatnonzero(random.random(everyday) < STRAYS)
        destination[strays] = (source[strays] + random.integers(1, network.hosts, len(strays))) % network.hosts
        port[strays] = random.choice(PORTS, len(strays))
        local = np.flatnonzero(random.random(everyday) < self._local_share)
        destination[local] = source[local]

        ms = self._starts[window] * 1000 + random.integers(self._window_ms, size=size)
        failed = random.random(size) < FAILURE_CHANCE[role]
        events: Ints = np.stack([ms, source, destination, port, role, failed])[:, np.argsort(ms, kind="stable")]
        return events
