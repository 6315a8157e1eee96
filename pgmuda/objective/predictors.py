"""Which factors predict a label, and which of those the labelled bound leaves untrained."""

from pgmuda.graph.model import Factor, Model, Pattern


def untrained_predictors(model: Model) -> list[str]:
    """The labels whose prediction, with every label hidden, needs such a factor."""
    if not model.patterns:
        return []
    trained = list(model.patterns[0].guide.values())
    return [name for name in model.labels if _untrained(model, name, model.patterns[-1], trained)]


def untrained_given_others(model: Model) -> list[tuple[str, tuple[str, ...]]]:
    """Each label with each set of other labels from which yet another factor predicts it."""
    if not model.patterns:
        return []
    trained, found = list(model.patterns[0].guide.values()), []
    for pattern in model.patterns[::-1]:
        given = tuple(name for name in model.labels if name not in pattern.hidden)
        for name in (name for name in model.labels if name in pattern.hidden):
            if new := _untrained(model, name, pattern, trained):
                trained += new
                found += [(name, given)] if given else []
    return found


def _untrained(model: Model, label: str, pattern: Pattern, trained: list[Factor]) -> list[Factor]:
    """Among a label's predictor and the latents behind it. Other labels answer for themselves."""
    factors = [model.predictor(label, pattern.hidden)]
    for factor in factors:
        latents = (n for n in model.roots(factor.parents) if model.variables[n].role == "latent")
        above = (model.predictor(name, pattern.hidden) for name in latents)
        factors += [other for other in above if other not in factors]
    return [factor for factor in factors if factor.side == "q" and factor not in trained]
