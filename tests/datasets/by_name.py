"""Open a data set, and spell out its graphs by name."""

from benchmark.specs import DataSpec


def opener(name, workspace):
    return lambda data, protocol="strict", **settings: DataSpec(name, data, settings, protocol).open(workspace)


def edges_by_name(dataset):
    """{(window, source, relation, destination): features}"""
    names, relations = dataset.roster.names, dataset.schema.relations
    return {
        (position, names[source], relations[relation].name, names[destination]): tuple(features.tolist())
        for position, window in enumerate(dataset.windows)
        for source, relation, destination, features in zip(
            window.source, window.relation, window.destination, window.edge_features, strict=True
        )
    }


def attacks_by_name(dataset):
    """{(window, source, destination): attack events}"""
    names, attacks = dataset.roster.names, dataset.attacks
    rows = zip(attacks.window, attacks.source, attacks.destination, attacks.count, strict=True)
    return {(window, names[source], names[destination]): count for window, source, destination, count in rows}
