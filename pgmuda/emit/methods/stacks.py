"""What `stack` does. `runtime/stack.py` computes it."""

from collections.abc import Iterator

from pgmuda.emit.parts import Part, paragraph
from pgmuda.graph.model import Factor
from pgmuda.graph.stacks import stack_inputs
from pgmuda.objective.notation import Notation
from pgmuda.objective.prose import factors_named, in_full, named

_LEARNERS = {
    "linear": "{regression} regression with a cross-validated penalty",
    "kernel": "ridge regression on a Gaussian kernel with up to 600 centres",
    "boosting": "gradient-boosted trees of 12 leaves on up to 64 columns",
    "boosted_linear": "ridge regression with boosted trees on its residuals",
}


def stack_parts(notation: Notation, factor: Factor) -> Iterator[Part]:
    model, learners = notation.model, factor.stages[-1].arguments
    is_class = model.variables[factor.child].type.kind == "class"
    regression = "logistic" if is_class else "ridge"
    members = in_full([_LEARNERS[name].format(regression=regression) for name in learners])
    stack = notation.inline(notation.own("stack"))
    if is_class:
        ending = (
            "Their weights maximize the likelihood of rows that five-fold cross-validation held "
            "out, with a prior of 2% of the rows for each. The mean is then raised to the power, "
            "from 0.5 to 1.5, that suits those rows best, and normalized."
        )
    else:
        ending = (
            "Their weights are the mode under Normal errors on rows that five-fold "
            "cross-validation held out, with a Dirichlet(2) prior. The scale is the one whose 95% "
            "interval holds 95% of those rows. "
        ) + (
            "The mean departs from the linear model's by at most twice what it did on 99% of them."
        ) * ("linear" in learners)
    yield from paragraph(
        f"{factors_named(notation, [factor])} is fitted once to the labelled rows, and not by "
        f"gradients. Its {stack} reads the standardized columns of "
        f"{named(notation, stack_inputs(model, factor))}, and is a weighted mean of {members}.",
        ending.strip(),
        "Rows count by their weights throughout, scaled to a mean of 1." * model.schema.is_weighted,
    )
