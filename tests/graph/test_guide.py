"""Derived guides, against NetworkX's d-separation."""

import random

import networkx as nx
import pytest

from pgmuda.graph.independence import boundary
from pgmuda.objective.spec import parse_spec


def random_model(seed):
    rng = random.Random(seed)
    names = rng.sample(["a", "b", "c", "e", "f", "x", "y", "o"], 8)
    graph = nx.DiGraph()
    graph.add_nodes_from(names)
    graph.add_edges_from(
        (parent, child)
        for at, child in enumerate(names)
        for parent in names[:at]
        if rng.random() < 0.3
    )
    text = "observed o; input x; label y; latent a, b, c, e, f\n"
    text += "".join(f"{parent} → {child}\n" for parent, child in graph.edges)
    return graph, parse_spec(text).model


@pytest.mark.parametrize("seed", range(40))
def test_a_derived_guide_is_faithful_and_minimal(seed):
    graph, model = random_model(seed)
    for pattern in model.patterns:
        known = set(pattern.observed)
        needed = set().union(*(nx.ancestors(graph, name) for name in known)) - known
        assert set(pattern.guide) == needed
        assert "y" not in needed or next(iter(pattern.guide)) == "y"
        for name, factor in pattern.guide.items():
            given = set(factor.parents)
            assert given <= known
            assert nx.is_d_separator(graph, {name}, known - given, given)
            for parent in given:
                assert not nx.is_d_separator(graph, {name}, {parent}, known - {parent})
            known.add(name)


def test_a_collider_passes_dependence_only_when_it_is_known():
    graph = nx.DiGraph([("a", "c"), ("b", "c"), ("c", "e")])
    assert boundary(graph, "a", {"b"}) == set()
    assert boundary(graph, "a", {"b", "e"}) == {"b", "e"}
    assert boundary(graph, "a", {"b", "c", "e"}) == {"b", "c"}


def guide(text):
    pattern = parse_spec(text).model.patterns[-1]
    return [(name, *factor.parents) for name, factor in pattern.guide.items()]


def test_ties_follow_first_appearance():
    assert guide("b, a → x") == [("b", "x"), ("a", "b", "x")]


def test_written_factors_stay_and_set_the_order():
    assert guide("y, z → x; q { z → y }") == [("z", "x"), ("y", "z")]


def test_a_derived_factor_keeps_its_dependence_on_a_written_one():
    assert guide("a, b → x; q { x → b }") == [("b", "x"), ("a", "b", "x")]


def test_a_childless_label_is_dropped_unless_the_guide_writes_it():
    assert guide("z → x, y") == [("z", "x")]
    assert guide("z → x, y; q { x → y }") == [("y", "x"), ("z", "x", "y")]


def test_a_class_whose_neighbours_are_known_gets_its_exact_posterior():
    model = parse_spec("latent c : class[3]; c → z → x; q { x → z }").model
    assert model.patterns[0].guide["c"].family.name == "posterior"
