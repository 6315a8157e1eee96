"""The distribution families that a spec can name."""

import keyword
from typing import Literal, get_args

from attrs import frozen

from pgmuda.errors import PgmudaError, suggest
from pgmuda.graph.schema import KINDS, Kind

Support = Literal["real", "positive", "unit", "simplex", "cholesky"]


@frozen
class Parameter:
    name: str
    support: Support
    standard: float | None = None
    """Its value in `p` for a continuous latent without parents. None: learned."""
    instead_of: str | None = None
    """Set on a parameter that may be given in place of another, and is never learned."""


@frozen
class Family:
    name: str
    kinds: tuple[Kind, ...]
    """The types that it can describe. The first is taken when the variable has none."""
    parameters: tuple[Parameter, ...]
    """In positional order, under the names that the constructor takes."""
    constructor: str
    """`dist.X` for Pyro's, `pkg.mod:X` for any other."""
    elementwise: bool = True
    """Whether the constructor describes one number at a time, and so needs `to_event`."""
    kl_group: str | None = None
    """Two families of one group have a closed-form KL and entropy. None: both are sampled."""

    def parameter(self, name: str) -> Parameter:
        return next(parameter for parameter in self.parameters if parameter.name == name)


FAMILIES: dict[str, Family] = {}


def register_family(family: Family) -> Family:
    """Let specs write `~ name`."""
    _check(family)
    FAMILIES[family.name] = family
    return family


def _check(family: Family) -> None:
    # A registered family over sticks would have to score the fractions, and not the weights.
    kinds = [kind for kind in KINDS if kind != "sticks"]
    for kind in family.kinds or ("",):
        if kind not in kinds:
            raise PgmudaError(f"{family.name} cannot describe `{kind}`; {suggest(kind, kinds)}")
    for parameter in family.parameters:
        name, support = parameter.name, parameter.support
        if not name.isidentifier() or keyword.iskeyword(name):
            raise PgmudaError(f"`{name}` cannot be an argument of {family.name}'s constructor")
        if support not in get_args(Support):
            hint = suggest(support, get_args(Support))
            raise PgmudaError(f"`{name}` of {family.name} cannot be `{support}`; {hint}")


_LOC, _SCALE = Parameter("loc", "real", 0), Parameter("scale", "positive", 1)
_LOGITS = Parameter("logits", "real")
_ONES = Parameter("concentration1", "positive", 1)
_ZEROS = Parameter("concentration0", "positive", 1)
_CLASS_PROBS = Parameter("probs", "simplex", instead_of="logits")
_COIN_PROBS = Parameter("probs", "unit", instead_of="logits")
_TRIANGLE = Parameter("scale_tril", "cholesky", 1)
_CONCENTRATION = Parameter("concentration", "positive", 1)
_RATE = Parameter("rate", "positive")
_OWN = "pgmuda.runtime:"
_FULL_NORMAL, _CATEGORICAL = _OWN + "FullNormal", _OWN + "Categorical"

for _family in (
    Family("Normal", ("real",), (_LOC, _SCALE), "dist.Normal", True, "normal"),
    Family("MultivariateNormal", ("real",), (_LOC, _TRIANGLE), _FULL_NORMAL, False, "normal"),
    Family("LogNormal", ("positive",), (_LOC, _SCALE), "dist.LogNormal", True, "positive"),
    Family("Categorical", ("class",), (_CLASS_PROBS, _LOGITS), _CATEGORICAL, False, "class"),
    Family("Bernoulli", ("binary",), (_COIN_PROBS, _LOGITS), "dist.Bernoulli", True, "binary"),
    Family("Poisson", ("count",), (_RATE,), "dist.Poisson", True, "count"),
    Family("Dirichlet", ("simplex",), (_CONCENTRATION,), "dist.Dirichlet", False, "simplex"),
    Family("Beta", ("unit", "sticks"), (_ONES, _ZEROS), "dist.Beta", True, "beta"),
    Family("StickBreaking", ("sticks",), (_ZEROS, _ONES), _OWN + "StickBreaking", False, "beta"),
    Family("Uniform", ("class",), (), _CATEGORICAL, False, "class"),
    Family("posterior", ("class",), (), _CATEGORICAL, False, "class"),
):  # fmt: skip
    FAMILIES[_family.name] = _family

UNIFORM, POSTERIOR = FAMILIES["Uniform"], FAMILIES["posterior"]
BUILT_IN = tuple(FAMILIES.values())


def default_family(kind: Kind) -> Family:
    return next(family for family in FAMILIES.values() if family.kinds[0] == kind)
