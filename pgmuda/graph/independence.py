"""What a graph says about dependence."""

from collections.abc import Iterable, Set

import networkx as nx

from pgmuda.graph.model import Factor, Model


def random_graph(model: Model, factors: Iterable[Factor]) -> nx.DiGraph:
    """The arrows of `factors` between random variables, passing through deterministic nodes."""
    graph = nx.DiGraph()
    graph.add_nodes_from(n for n, v in model.variables.items() if v.role != "deterministic")
    for factor in factors:
        graph.add_edges_from((parent, factor.child) for parent in model.roots(factor.parents))
    return graph


def boundary(graph: nx.DiGraph, name: str, known: Set[str]) -> set[str]:
    """The smallest part of `known` that d-separates `name` from the rest of it.

    This is Shachter's Bayes ball (1998): the known variables that the ball visits.
    """
    parents, children = graph.pred, graph.succ
    visited: set[tuple[str, bool]] = set()
    waiting = [(name, True)]
    while waiting:
        if (visit := waiting.pop()) in visited:
            continue
        visited.add(visit)
        node, from_child = visit
        if node not in known:
            waiting += [(child, False) for child in children[node]]
        if from_child != (node in known):
            waiting += [(parent, True) for parent in parents[node]]
    return {node for node, _ in visited if node in known}
