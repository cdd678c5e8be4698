"""A small enterprise network, and the campaigns that move through it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from benchmark.datasets.schema import Ints

LINKS = 5
"""The hosts that each host talks to: three servers and two peers."""
LINK_SHARES = np.array([0.4, 0.25, 0.15, 0.1, 0.1])
PORTS = np.array([445, 443, 88, 389, 80, 53, 22, 3389, 139, 21, 123, 25])
LEAST_QUIET = 6
"""Windows between two waves of campaigns, so that each wave is an episode of its own."""
MOVES_ON = 0.7
"""The chance that a campaign's next hop starts from its newest victim."""
LINGERS = 0.5
"""The chance that an attacked link is attacked again in the next window."""


@dataclass(frozen=True)
class Network:
    """Hosts are numbered from 0, servers first."""

    servers: int
    activity: NDArray[np.float64]
    """[hosts] how busy each host is, in no unit."""
    links: Ints
    """[hosts, LINKS] never the host itself."""
    ports: Ints
    """[hosts, LINKS] the service that each link mostly uses."""

    @classmethod
    def draw(cls, hosts: int, random: np.random.Generator) -> Self:
        servers = max(3, hosts // 8)
        popularity = 1 / np.arange(2, servers + 2)
        to_servers = random.choice(servers, (hosts, 3), p=popularity / popularity.sum())
        own = np.arange(hosts)[:, None]
        # The first peer closes a ring, so that every host is some link's destination.
        ring = np.empty_like(own)
        order = random.permutation(hosts)
        ring[order, 0] = np.roll(order, 1)
        links = np.hstack([to_servers, ring, random.integers(servers, hosts, (hosts, 1))])
        links = np.where(links == own, (links + 1) % hosts, links)
        return cls(servers, random.lognormal(0, 0.5, hosts), links, random.choice(PORTS, links.shape))

    @property
    def hosts(self) -> int:
        return len(self.activity)

    def busyness(self, second_of_day: float) -> NDArray[np.float64]:
        """[hosts] clients work by day, while servers keep going at night."""
        daylight = np.exp(-(((second_of_day / 3600 - 13) / 4.5) ** 2))
        at_night = np.where(np.arange(self.hosts) < self.servers, 0.7, 0.3)
        busy: NDArray[np.float64] = self.activity * (at_night + (1 - at_night) * daylight)
        return busy


class Hop(NamedTuple):
    """One use of a link by a campaign, or by harmless work that looks like one."""

    window: int
    source: int
    link: int
    fresh: bool
    """Whether the link is newly taken, and not held over from the window before."""


def walk(network: Network, windows: range, random: np.random.Generator) -> list[Hop]:
    """A walk along existing links from a random client, with one new hop in each window."""
    hops: list[Hop] = []
    held: list[Hop] = []
    source = int(random.integers(network.servers, network.hosts))
    for window in windows:
        link = int(random.integers(LINKS))
        held = [hop._replace(window=window, fresh=False) for hop in held if random.random() < LINGERS]
        held.append(Hop(window, source, link, fresh=True))
        hops += held
        if random.random() < MOVES_ON:
            source = int(network.links[source, link])
    return hops


def waves(windows: int, longest: int, mean_quiet: float, random: np.random.Generator) -> list[range]:
    """The stretches of windows in which campaigns run."""
    found: list[range] = []
    start = LEAST_QUIET
    while (start := start + int(random.geometric(1 / (1 + mean_quiet - LEAST_QUIET))) - 1) < windows:
        end = start + int(random.integers((longest + 1) // 2, longest + 1))
        found.append(range(start, min(end, windows)))
        start = end + LEAST_QUIET
    return found
