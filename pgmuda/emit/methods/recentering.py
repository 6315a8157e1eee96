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
    words = ("entry", "centre", "reference", "offset", "ratio", "trust", "part", "removed")
    own = {word: notation.own(word) for word in words}
    say = {word: notation.inline(symbol) for word, symbol in own.items()}
    yield f"{start} It acts by changing each entry of {named(notation, vectors)} in turn:"
    formulas = {
        "part": "1 + min(trust, 0)",
        "removed": "part * offset + max(trust, 0) * (centre - reference - offset)",
        "entry": "centre - removed + exp(-part * ratio) * (entry - centre)",
    }
    equations = [(own[left], notation.maths(right, **own)) for left, right in formulas.items()]
    yield unnumbered(*equations, relation="←")
    yield from paragraph(
        f"Here {say['centre']} is the mean of the row's domain, and {say['reference']} that of the "
        f"source rows. {say['offset']} is the part of the gap between them that empirical Bayes "
        "puts down to the instruments. Along each of up to 64 principal axes of the sources, the "
        "gap's variance is a sum: the population's, which goes with the square of the axis's "
        "variance but is flat from 0.5 to 1.5; the instruments', which is the same on all axes; "
        "and that of sampling. The prior on the first two is flat in their logarithms, with log "
        "odds of 4 against instruments.",
        f"{say['ratio']} is 0, unless most columns' spreads differ from the sources' by over 5% "
        "more than chance allows. It is then the log ratio of the spreads times the instruments' "
        "mean share, and the log odds are 4 for instruments, or 0 if the spreads follow the means.",
        f"{say['trust']} starts at 0, stays between {notation.value(-1)} and 1, and is learned "
        "only from source rows, where there are several source domains.",
    )
