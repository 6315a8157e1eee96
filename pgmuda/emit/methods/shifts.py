"""What `shift` does. `runtime/shift.py` computes it."""

from collections.abc import Iterator

from pgmuda.emit.parts import Part, unnumbered
from pgmuda.graph.model import Factor
from pgmuda.graph.stacks import shifts_of
from pgmuda.objective.notation import Notation


def shift_parts(notation: Notation, factor: Factor) -> Iterator[Part]:
    model = notation.model
    is_class = model.variables[factor.child].type.kind == "class"
    if shifts_of(factor):
        yield from _shift(notation, shifts_of(factor), is_class)
        if factor.child in model.schema.class_weights:
            yield (
                "The corrections are inferred with the class weights divided out of the stack's "
                "probabilities, so the result keeps those weights in every domain."
            )


def _shift(notation: Notation, kinds: tuple[str, ...], is_class: bool) -> Iterator[Part]:
    words = ("row", "restored", "offset", "gain", "moved", "drifted", "plain", "result")
    own = {word: notation.own(word) for word in words}
    say = {word: notation.inline(symbol) for word, symbol in own.items()}
    predictor = notation.own("shared" if "shares" in kinds else "stack")
    as_read, as_restored = (notation.call(predictor, own[row]) for row in ("row", "restored"))
    equations = [(own["result"], as_read)]
    if "columns" in kinds:
        restored = "(row - offset) / gain" if is_class else "row - offset"
        mixed = notation.maths("(1 - moved) * a + moved * b", a=as_read, b=as_restored, **own)
        equations = [
            (own["restored"], notation.maths(restored, **own)),
            (own["plain" if "drift" in kinds else "result"], mixed),
        ]
    if "drift" in kinds:
        clusters = notation.call(notation.own("clusters"), own["restored"])
        mixed = notation.maths("(1 - drifted) * plain + drifted * c", c=clusters, **own)
        equations.append((own["result"], mixed))
    yield (
        "Each target domain of 30 or more rows gets corrections of its own, inferred from the "
        f"inputs of up to 2,000 of them. For a {say['row']} there, the "
        f"{'class probabilities are' if is_class else 'mean is'}"
    )
    yield unnumbered(*equations)
    if "shares" in kinds:
        yield (
            f"{notation.inline(predictor)} multiplies each class's probability under the stack by "
            "its share in the domain over its share in the source, and normalizes. The first "
            "share is the stack's mean over the rows that the source covers, with 20 more rows "
            "at the source's shares."
        )
    if "columns" in kinds:
        yield _columns_for_classes(say) if is_class else _columns_for_numbers(say)
        yield (
            "The stack is fitted to a target's labelled rows, if it has any, as "
            f"{say['restored']} where {say['moved']} is over 0.5."
        )
    if "drift" in kinds:
        yield (
            f"{notation.inline(notation.own('clusters'))} comes from 30 rounds of EM with one "
            "Gaussian for each class, in 40 principal components of the domain's restored rows. "
            "The stack is a second opinion in each round, seven neighbours are drawn to agree, and "
            f"the shares are held halfway to the source's. {say['drifted']} is {say['moved']} "
            "times two soft thresholds: the source's neighbours share their class, 0.7 of the way "
            "from chance to always, and the domain's rows are 1.2 times as near to each other as "
            "to the source's."
        )


def _columns_for_classes(say: dict[str, str]) -> str:
    return (
        "Each class of the source is modelled as a mixture of Student-t clouds of one shape, with "
        "5 degrees of freedom. EM fits two accounts of the domain. In one, any cloud may have any "
        f"weight. In the other only the classes' shares change, and each column of numbers has an "
        f"{say['offset']} and a {say['gain']}, shrunk to nothing where they are small, and "
        "with a heavy-tailed prior that favours a few large ones. "
        f"{say['moved']} is the logistic function of (E - 5) / 0.7, where E is the nats a row by "
        "which the second account wins, after the BIC's penalty."
    )


def _columns_for_numbers(say: dict[str, str]) -> str:
    return (
        f"{say['offset']} is 0, and so is {say['moved']}, unless the domain's mean breaks the "
        "source's correlations. If in most directions it moved further than the source's rows "
        "spread, by 25 nats in all, every column of numbers is put back on the source's mean. "
        "Otherwise single columns are, where that wins 12.5 nats under the source's covariance "
        f"and their spread is unchanged. {say['moved']} is then 1."
    )
