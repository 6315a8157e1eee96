"""What `stack` and `shift` need of a factor. They are fitted to tables, not by gradients."""

from collections.abc import Sequence

from pgmuda.graph.model import Factor, Model, Stage
from pgmuda.syntax import tree as t
from pgmuda.syntax.diagnostics import fault

LEARNERS = ("linear", "kernel", "boosting", "boosted_linear")
SHIFTS = ("shares", "columns", "drift")
FITTED_STAGES = ("stack", "shift")


def is_fitted(stages: Sequence[Stage]) -> bool:
    return any(stage.name in FITTED_STAGES for stage in stages)


def shifts_of(factor: Factor) -> tuple[str, ...]:
    """What its `shift` lets differ between domains. Empty if it has none."""
    return next((stage.arguments for stage in factor.stages if stage.name == "shift"), ())


def stack_inputs(model: Model, factor: Factor) -> list[str]:
    """With `shift`, the domain picks a correction, and is no column."""
    return [name for name in factor.parents if not (name == model.domain and shifts_of(factor))]


def check_fitted(model: Model, factor: Factor, place: t.Node) -> None:
    """A fitted predictor leads from data to a label, and is all of its factor's network."""
    child, names = model.variables[factor.child], [stage.name for stage in factor.stages]
    if names not in (["stack"], ["shift", "stack"]) or factor.pool or factor.recentered:
        fix = "write `via stack(...)` or `via shift(...) | stack(...)`"
        raise fault("`stack` is a whole network, and only `shift` can precede it", place.span, fix)
    if child.role != "label":
        message = f"`stack` is fitted to a label, and `{child.name}` is none"
        raise fault(message, place.span, "use `mlp(...)`")
    if factor.family.name not in ("Categorical", "Normal") or factor.given:
        message = "`stack` gives all the parameters of a Categorical or a Normal"
        raise fault(message, place.span, f"let `{child.name}` be a class or real, without `~`")
    for parent in (model.variables[name] for name in factor.parents):
        if parent.role not in ("input", "observed", "domain"):
            message = f"`stack` reads only data that every row has, which `{parent.name}` is not"
            raise fault(message, place.span, "remove that parent, or use `mlp(...)`")
    if shifts_of(factor) and model.domain not in factor.parents:
        fix = f"write `x, d → {child.name}`"
        raise fault("`shift` needs the domain among the parents", place.span, fix)
    if not stack_inputs(model, factor):
        raise fault("`stack` has no column to read", place.span, f"write `x, d → {child.name}`")
    for stage in factor.stages:
        if len(set(stage.arguments)) < len(stage.arguments):
            raise fault(f"`{stage.name}` names something twice", place.span, "remove one")
    _check_kind_of_label(factor, child.type.kind == "class", place)


def _check_kind_of_label(factor: Factor, is_class: bool, place: t.Node) -> None:
    words = {word for stage in factor.stages for word in stage.arguments}
    if unfit := sorted(words & ({"boosted_linear"} if is_class else {"shares", "drift"})):
        message = (
            f"`{unfit[0]}` is only for a label that is {'a number' if is_class else 'a class'}"
        )
        fix = "remove it, or set the network in `for classification` and `for regression`"
        raise fault(message, place.span, fix)
    if "drift" in words and "columns" not in words:
        raise fault("`drift` is inferred only where columns moved", place.span, "add `columns`")
