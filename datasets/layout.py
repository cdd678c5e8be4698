"""What a data set declares about its graphs, and the columns of its events.

A batch of events is a Polars frame. Neither the order of rows nor their division into batches matters.

| column                   | type    | meaning                                                                       |
|--------------------------|---------|-------------------------------------------------------------------------------|
| `time`                   | number  | seconds                                                                       |
| `source`                 | text    | a host                                                                        |
| `destination`            | text    | a node of the relation's destination type: a host, a service or a behaviour   |
| `attack`                 | boolean | left out if the log has no labels                                             |
| `relation`               | text    | left out if all events belong to the layout's first relation                  |
| `service`                | text    | for a relation that `repeats`, its destination, under the node type's name    |
| `counts`, `edge_counts`  | boolean | one column for each name in the layout                                        |
| `sums`                   | number  | likewise; null, NaN and infinity add nothing                                  |
| `distinct`               | any     | likewise; null is not counted                                                 |

Text is `pl.String`, `pl.Categorical` or `pl.Enum`. With the columns of `Rows.places`, an error about a stray time
names its file and line.
"""

from dataclasses import dataclass

from benchmark.datasets.schema import HOST, Kind, Relation

CONNECTS = Relation(HOST, "connects", HOST)


@dataclass(frozen=True)
class Layout:
    relations: tuple[Relation, ...] = ()
    """Each starts at a host. Any other name in the `relation` column becomes a host-to-host relation, and these come
    first, by name. Events without that column take the first relation that does not repeat, or else `CONNECTS`."""
    kinds: tuple[Kind, ...] = ()
    """Nodes other than hosts that exist whether or not the log names them. Others are taken from the events."""
    owned: str | None = None
    """A node type, such as `behavior`, whose every kind exists once on each host that has events of that type."""
    transitions: str | None = None
    """The name of a relation that joins the owned nodes of a host's consecutive events within a window. It is made
    from the events, in time order and at equal times by name, and is not forecast."""
    counts: tuple[str, ...] = ()
    """Flags, counted on each edge as `name` and on each node as `name_in` and `name_out`."""
    edge_counts: tuple[str, ...] = ()
    """Flags counted on edges alone."""
    sums: tuple[str, ...] = ()
    """Numbers, added up on edges and nodes."""
    distinct: tuple[str, ...] = ()
    """Values such as user names, of which edges and nodes count the different ones."""
    capture_gap: int | None = None
    """Seconds of silence that end a capture. By default the log is one capture, and silence is empty windows."""
    upper_case: bool = False
    """Whether host names and `distinct` values are put in upper case, so that their case does not matter."""

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that every batch must have."""
        return ("time", "source", "destination", *self.edge_features[1:])

    @property
    def edge_features(self) -> tuple[str, ...]:
        return ("events", *self.counts, *self.sums, *self.distinct, *self.edge_counts)

    @property
    def node_features(self) -> tuple[str, ...]:
        names = ("events", *self.counts, *self.sums, *self.distinct, "peers")
        return tuple(f"{name}_{side}" for name in names for side in ("in", "out"))
