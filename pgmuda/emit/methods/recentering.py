"""What `recenter` does to a network's inputs. `runtime/recenter.py` computes it."""

from collections.abc import Iterator, Sequence

from pgmuda.emit.parts import Part, paragraph, unnumbered
from pgmuda.graph.model import Factor
from pgmuda.graph.networks import is_data_vector
from pgmuda.objective.notation import Notation
from pgmuda.objective.prose import factors_named, named


def recentering_parts(notation: Notation, factors: Sequence[Factor]) -> Iterator[Part]:
    model = notation.model
    if not (factors and model.domain):
        return
    domain = named(notation, [model.domain])
    start = f"In {factors_named(notation, factors)}, {domain} is no input of the network."
    vectors = {name for f in factors for name in f.parents if is_data_vector(model.variables[name])}
    if not vectors:
        yield start
        return
    words = ("entry", "centre", "reference", "offset", "ratio", "trust", "taken", "removed")
    own = {word: notation.own(word) for word in words}
    say = {word: notation.inline(symbol) for word, symbol in own.items()}
    yield f"{start} It acts by changing each entry of {named(notation, vectors)} in turn:"
    formulas = {
        "taken": "1 + min(trust, 0)",
        "removed": "taken * offset + max(trust, 0) * (centre - reference - offset)",
        "entry": "centre - removed + exp(-taken * ratio) * (entry - centre)",
    }
    equations = [(own[left], notation.maths(right, **own)) for left, right in formulas.items()]
    yield unnumbered(*equations, relation="←")
    yield from paragraph(
        f"Here {say['centre']} is the mean of the row's domain, and {say['reference']} that of the "
        f"source rows. {say['offset']} is the part of the gap between them that empirical Bayes "
        "puts down to the instruments. Along each of up to 64 principal axes of the sources, the "
        "gap's variance has a part from the population, which grows as the square of the axis's "
        "variance, an equal part from the instruments, and one from sampling. The prior log odds "
        "against instruments are 4, unless most columns' spreads have changed too. In that case "
        f"{say['ratio']} is the log ratio of the domain's spread to the sources', times the "
        "instruments' mean share, and otherwise it is 0.",
        f"{say['trust']} starts at 0, stays between {notation.value(-1)} and 1, and is learned "
        "only from source rows, where there are several source domains.",
    )
