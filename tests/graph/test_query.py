import random
from itertools import pairwise

import networkx as nx
import pytest

from pgmuda.errors import PgmudaError
from pgmuda.graph.independence import implied_independences, omitted_dependences
from pgmuda.graph.query import ask
from pgmuda.objective.spec import load_spec, parse_spec
from tests.random_specs import random_spec


def random_model(seed):
    rng = random.Random(seed)
    names = list("abcefgh")
    arrows = [f"{a} → {b}" for at, b in enumerate(names) for a in names[:at] if rng.random() < 0.3]
    return parse_spec("\n".join([f"latent {', '.join(names)} : real[1]", *arrows])).model


def is_open(graph, path, given):
    for before, node, after in zip(path, path[1:], path[2:], strict=False):
        collider = graph.has_edge(before, node) and graph.has_edge(after, node)
        if not given & {node, *nx.descendants(graph, node)} if collider else node in given:
            return False
    joined = all(graph.has_edge(a, b) or graph.has_edge(b, a) for a, b in pairwise(path))
    return joined and len(set(path)) == len(path)


def test_answers_agree_with_networkx_and_paths_are_open():
    rng = random.Random(0)
    for seed in range(30):
        model = random_model(seed)
        for _ in range(15):
            a, b, *given = rng.sample(list(model.variables), rng.randint(2, 5))
            answer = ask(model, f"{a} ⊥ {b}" + f" | {', '.join(given)}" * bool(given))
            assert answer.holds == nx.is_d_separator(model.p_graph, a, b, set(given))
            if not answer.holds:
                assert (answer.path[0], answer.path[-1]) == (a, b)
                assert is_open(model.p_graph, answer.path, set(given))


def test_every_listed_independence_holds():
    for model in map(random_model, range(30)):
        claims = implied_independences(model)
        assert claims
        for claim in claims:
            sides = set(claim.left), set(claim.right), set(claim.given)
            assert nx.is_d_separator(model.p_graph, *sides)


@pytest.mark.parametrize(
    ("name", "query", "holds"),
    [
        ("vdat", "h ⊥ d", True),
        ("vdat", "h _|_ d | x", False),
        ("vdat", "h, y ⊥ z d", True),
        ("vdat", "x ⊥ x'", True),
        ("gmdi", "x ⊥ x'", False),
        ("gmdi", "x ⊥ x' | theta", True),
        ("gmdi", "θ ⊥ θ'", False),
        ("gmdi", "θ ⊥ θ' | β", True),
        ("lda", "β ⊥ β'", True),
        ("lda", "β ⊥ β' | w", False),
        ("lda", "w ⊥ w' | θ", False),
        ("lda", "w ⊥ w' | θ, β", True),
    ],
)
def test_queries_on_shipped_specs(name, query, holds):
    assert ask(load_spec(name).model, query).holds is holds


def test_a_deterministic_node_is_known_when_its_inputs_are():
    model = parse_spec("latent a; f := exp(a); f → b; f → c; b, c → x").model
    assert ask(model, "b ⊥ c | a").holds and not ask(model, "b ⊥ c").holds


def test_roots_that_are_only_conditioned_on_may_be_dependent():
    model = parse_spec("x → z → y; d → z").model
    assert ask(model, "x ⊥ d").arrows == "x ← (data) → d"
    assert not any(
        "x" in claim.left and "d" in claim.right for claim in implied_independences(model)
    )


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("θ β", "cannot read"),
        (", ⊥ x", "each side"),
        ("x ⊥ thet", "unknown variable"),
        ("x ⊥ u | x", "twice"),
        ("β ⊥ β'", "no plate"),
    ],
)
def test_a_bad_query_is_explained(query, message):
    with pytest.raises(PgmudaError, match=message):
        ask(load_spec("gmdi").model, query)


def test_a_mean_field_guide_leaves_out_explaining_away():
    model = parse_spec("a, b → x\nq { x → a; x → b }").model
    assert omitted_dependences(model, model.patterns[0]) == {"b": ("a",)}


def test_a_guide_that_infers_rows_first_leaves_out_the_other_rows():
    model = load_spec("gmdi").model
    assert "u′" in omitted_dependences(model, model.patterns[-1])["u"]


def test_a_derived_guide_leaves_out_nothing():
    texts = [random_spec(seed) for seed in range(60)]
    models = [parse_spec(*text).model for text in texts if "q {" not in text[0]]
    assert not any(omitted_dependences(model, model.patterns[0]) for model in models)
