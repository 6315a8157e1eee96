"""`model()` and `guide()`: ordinary Pyro over the factor methods."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from pgmuda.emit.pyro.factors import all_factors, call, definitions_for, generative_order
from pgmuda.emit.pyro.layout import indented, method
from pgmuda.graph.model import Factor, Level, Pattern
from pgmuda.objective.bound import Bound
from pgmuda.objective.vocabulary import ROW, Namespace, Vocabulary, literal

Line = tuple[Level, list[str]]


class Programs:
    def __init__(self, words: Vocabulary, row_plate: str, bounds: Sequence[Bound]) -> None:
        self.words, self.model = words, words.model
        self.grouped = self.model.group_plate is not None
        self.row_plate = row_plate
        # A variable has an entropy term where the guide draws it before one of its parents.
        self.upstream = {t.variable for b in bounds for t in b.terms if t.kind == "entropy"}
        data = [*self.model.with_role("input", "observed"), *self.model.with_role("domain")]
        self.always = data + [ROW] * has_row_tables(words)
        rowwise = [n for n in (*data, *self.model.labels) if self.model.level(n) == "row"]
        self.ruler = words.local[rowwise[0]]
        names = Namespace(words.scope.taken)
        self.flags = {label: names.fresh(f"has_{label}") for label in self.model.labels}

    def methods(self) -> list[str]:
        return [*self._plates(), *self._model(), *self._guide()]

    def _plates(self) -> list[str]:
        def plate(name: str, total: str, dim: int) -> str:
            # Pyro keeps plates and variables in one namespace.
            site = _site(f"{name} plate" if name in self.model.variables else name)
            drawn = f"torch.arange(shape[{dim}])"
            return f"pyro.plate({site}, {total} or shape[{dim}], subsample={drawn}, dim={dim})"

        rows = plate(self.row_plate, "size", -1)
        doc = "The plates, which scale a minibatch up to the whole data."
        if self.model.group_plate is None:
            signature = "plates(self, shape: torch.Size, size: int | None) -> pyro.plate"
            return method(signature, doc, [f"return {rows}"])
        signature = "plates(self, shape: torch.Size, size: int | None, groups: int | None)"
        body = [f"return ({plate(self.model.group_plate, 'groups', -2)}, {rows})"]
        return method(f"{signature} -> tuple[pyro.plate, pyro.plate]", doc, body)

    def _program(self, name: str, doc: str, body: list[str]) -> list[str]:
        local = self.words.local
        parameters = [f"{local[n]}: Tensor" for n in self.always]
        parameters += [f"{local[n]}: Tensor | None = None" for n in self.model.labels]
        parameters += ["size: int | None = None", *["groups: int | None = None"] * self.grouped]
        plates = f"rows = self.plates({self.ruler}.shape[:1], size)"
        if self.grouped:
            rows = "rows" if "with group, rows:" in "".join(body) else "_"
            plates = f"group, {rows} = self.plates({self.ruler}.shape[:2], size, groups)"
        text = "\n".join(body)
        if not any(line.lstrip().startswith("with ") for line in body):
            plates = ""
        flags = [
            f"{flag} = {local[n]} is not None" for n, flag in self.flags.items() if flag in text
        ]
        head = ["rt.expose(self)", *flags, *filter(None, [plates])]
        return method(f"{name}(self, {', '.join(parameters)}) -> None", doc, [*head, *body])

    def _model(self) -> list[str]:
        model, words = self.model, self.words
        order = [model.p[name] for name in generative_order(model) if name in model.p]
        read = {name for factor in order for name in model.roots(factor.parents)}
        lines: list[Line] = []
        ready: set[str] = set()
        for factor in order:
            name, variable = factor.child, model.variables[factor.child]
            before = definitions_for(words, factor, ready)
            target = f"{words.local[name]} = " if name in read and name not in self.always else ""
            site = f"{_site(name)}, {self._prior(factor)}"
            observed = f", obs={words.local[name]}" if variable.from_data else ""
            statement = [f"{target}pyro.sample({site}{observed})"]
            kept = [pattern for pattern in model.patterns if name not in pattern.dropped]
            if not kept:
                statement = [f"{target}rt.simulate({site})"]
            elif len(kept) < len(model.patterns):
                otherwise = indented([f"{target}rt.simulate({site})"])
                statement = [f"if {self._when(kept)}:", *indented(statement), "else:", *otherwise]
            lines.append((model.level(name), [*before, *statement]))
        layout = (
            "Tensors are (groups, rows, ...), or (groups, 1, ...) for a group's own. `size` is "
            "the number of rows in each whole group, and `groups` the number of all groups."
            if self.grouped
            else "Tensors are (rows, ...), and `size` is the number of rows in the whole data."
        )
        unknown = " Leave out a label that is unknown." * bool(model.labels)
        return self._program(
            "model", f"The generative model.\n\n{layout}{unknown}", self._nest(lines)
        )

    def _prior(self, factor: Factor) -> str:
        code, name = call(self.words, factor), factor.child
        if self.model.variables[name].type.kind != "class" or name not in self.upstream:
            return code
        plates = {"global": 0, "group": 2, "row": 1 + self.grouped}[self.model.level(name)]
        return f"rt.Upstream({code}.logits, plates={plates})"

    def _guide(self) -> list[str]:
        patterns = self.model.patterns
        full = patterns[-1].guide
        if all(
            list(p.guide.values()) == [f for n, f in full.items() if n not in p.observed]
            for p in patterns
        ):
            body = self._nest(self._guide_lines(patterns[-1], conditional=True))
        else:
            body = []
            for pattern in patterns:
                if lines := self._nest(self._guide_lines(pattern, conditional=False)):
                    body += [
                        f"{'elif' if body else 'if'} {self._when([pattern])}:",
                        *indented(lines),
                    ]
        return self._program("guide", "The guide. It takes the same arguments as `model`.", body)

    def _guide_lines(self, pattern: Pattern, conditional: bool) -> Iterable[Line]:
        model, words = self.model, self.words
        inputs = [n for f in pattern.guide.values() for n in words.inputs(f) if n != ROW]
        read, ready = set(model.roots(inputs)), set[str]()
        for name, factor in pattern.guide.items():
            before = definitions_for(words, factor, ready)
            target = f"{words.local[name]} = " if name in read else ""
            summed = model.variables[name].type.kind == "class"
            infer = ', infer={"enumerate": "parallel"}' if summed else ""
            statement = [f"{target}pyro.sample({_site(name)}, {call(words, factor)}{infer})"]
            if conditional and name in self.flags:
                statement = [f"if not {self.flags[name]}:", *indented(statement)]
            yield model.level(name), [*before, *statement]

    def _when(self, patterns: Sequence[Pattern]) -> str:
        return " or ".join(
            " and ".join(f"{'not ' * (n in p.hidden)}{flag}" for n, flag in self.flags.items())
            for p in patterns
        )

    def _nest(self, lines: Iterable[Line]) -> list[str]:
        plates = {"group": "group", "row": "group, rows" if self.grouped else "rows"}
        nested = []
        for level, run in groupby(lines, key=lambda line: line[0]):
            body = [line for _, statement in run for line in statement]
            nested += body if level == "global" else [f"with {plates[level]}:", *indented(body)]
        return nested


def _site(name: str) -> str:
    """Pyro's traces keep two names for themselves."""
    return literal(f"{name} site" if name in ("_INPUT", "_RETURN") else name)


def has_row_tables(words: Vocabulary) -> bool:
    return any(words.member_index(factor) == ROW for factor in all_factors(words.model))
