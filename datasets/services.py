"""The 14 classes of destination port, which become service nodes."""

import numpy as np
import polars as pl

from benchmark.datasets.schema import HOST, Kind, Relation

SERVICE = "service"
LAST_PORT = 65_535

NAMED_PORTS = {
    "http": (80, 8000, 8008, 8080),
    "https": (443, 8443),
    "dns": (53, 5353, 5355),
    "ssh": (22,),
    "ftp": (20, 21),
    "mail": (25, 110, 143, 465, 587, 993, 995),
    "smb": (137, 138, 139, 445),
    "directory": (88, 389, 464, 636, 3268, 3269),
    "ntp": (123,),
    "remote-access": (23, 135, 3389, 5900, 5985, 5986),
    "database": (1433, 1521, 3306, 5432, 6379, 27017),
}
OTHER_PORTS_FROM = {"other-system": 0, "other-registered": 1024, "other-dynamic": 49_152}
SERVICES = (*NAMED_PORTS, *OTHER_PORTS_FROM)

SERVICE_KINDS = tuple(Kind(SERVICE, name) for name in SERVICES)
ACCESSES = Relation(HOST, "accesses", SERVICE, repeats=True)


def service_of(ports: pl.Series) -> pl.Series:
    """The `service` column of events, given ports from 0 to `LAST_PORT`. Null stays null."""
    classes = np.zeros(LAST_PORT + 1, np.uint32)
    for name, first in OTHER_PORTS_FROM.items():
        classes[first:] = SERVICES.index(name)
    for name, named in NAMED_PORTS.items():
        classes[list(named)] = SERVICES.index(name)
    names = pl.Series(SERVICE, SERVICES, pl.Enum(SERVICES))
    return names.gather(pl.Series(classes).gather(ports.cast(pl.UInt32)))
