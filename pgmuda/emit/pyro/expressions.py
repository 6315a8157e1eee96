"""A spec's expressions as tensor code, adding the modules that they call."""

from attrs import frozen

from pgmuda.graph.formulas import PARAM, SHARED_PARAM, SUMMARIES
from pgmuda.graph.model import Stage
from pgmuda.objective.vocabulary import Vocabulary
from pgmuda.syntax import tree as t
from pgmuda.syntax.printer import infix

_FUNCTIONS = {
    "softplus": "nn.functional.softplus({})",
    "softmax": "torch.softmax({}, -1)",
    "detach": "torch.detach({})",
    "standardize": "rt.standardize({})",
    **{name: f"rt.row_{name}({{}})" for name in SUMMARIES},
}


def parameter_space(support: str, dims: str, start: float | None = None) -> str:
    kind = {"positive": "Positive", "cholesky": "Cholesky", "simplex": "Simplex"}.get(
        support, "Real"
    )
    return f"rt.{kind}({dims}{f', start={start}' if start else ''})"


def call_network(
    words: Vocabulary, module: str, stages: tuple[Stage, ...], inputs: list[str]
) -> str:
    domain = words.model.domain
    keyword = [f"domain={words.local[domain]}"] if domain and words.reads_domain(stages) else []
    return f"{module}({', '.join([*inputs, *keyword])})"


@frozen
class Expressions:
    words: Vocabulary
    owner: str
    """The start of the name of each module that is added."""
    support: str = "real"
    dims: str | None = None
    """Within a family's argument, the sizes of `param` and of a network's output."""
    far: bool = False
    """Whether a `param` may lie far from its start."""

    def code(self, expr: t.Expr, spaces: list[str] | None = None) -> str:
        """`expr` must have been folded. `spaces` gains the space of each operand."""
        return infix(expr, lambda atom: self._atom(atom, [] if spaces is None else spaces), "**")

    def _atom(self, expr: t.Expr, spaces: list[str]) -> str:
        words = self.words
        match expr:
            case t.Number(value):
                return repr(value)
            case t.Items(items):
                spaces.append(f"rt.Real({len(items)})")
                return words.module(
                    self.owner, f"rt.constant([{', '.join(map(self.code, items))}])"
                )
            case _ if expr in (PARAM, SHARED_PARAM):
                assert self.dims is not None
                space = parameter_space(self.support, self.dims if expr == PARAM else "1")
                far = ", far=True" * self.far
                table = words.module(self.owner, f"rt.Table(outputs=[{space}]{far})")
                return f"{table}()" + ".sigmoid()" * (self.support == "unit")
            case t.Name():
                spaces.append(words.space(expr.id))
                return words.local[expr.id]
            case t.Index(base, (t.Name() as index,)):
                spaces.append(f"rt.Real(*{words.space(base.id)}.shape[1:] or [1])")
                pair = f"{words.local[base.id]}, {words.local[index.id]}"
                return f"rt.choose({pair}, rank={words.rank(base.id)})"
            case t.Call(function, arguments) if function.text in words.model.stages:
                names = [argument.id for argument in arguments if isinstance(argument, t.Name)]
                return self._network(function.text, names, spaces)
        assert isinstance(expr, t.Call)
        name = expr.function.text
        if name in SUMMARIES:
            spaces.append("rt.Real(1)")
        inner = self.code(expr.arguments[0], None if name in SUMMARIES else spaces)
        return _FUNCTIONS.get(name, f"torch.{name}({{}})").format(inner)

    def _network(self, net: str, names: list[str], spaces: list[str]) -> str:
        words, stages = self.words, self.words.model.stages[net]
        outputs = [f"rt.Real({self.dims})"] if self.dims else []
        network = words.network(stages, [words.space(name) for name in names], outputs)
        module = words.module(f"{self.owner}_{net}", network)
        spaces.append(f"{module}.output")
        return call_network(words, module, stages, [words.local[name] for name in names])
