"""Times pgmuda and its peers, and prints one table of the results against their bars."""

import argparse
import multiprocessing
import os
import platform
import traceback
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.speed import commands
from benchmarks.speed.timing import LONGEST_SECONDS, apart

PEERS = {
    "parallel": "Pyro, parallel",
    "sequential": "Pyro, sequential",
    "numpyro": "NumPyro",
}
VDAT = Path(__file__).parent / "specs" / "vdat.pgm"
SAMPLED = {"estimator": "sample"}
MANY_CLASSES = SAMPLED | {"classes": 1000}


class Row(NamedTuple):
    work: str
    measured: str
    ratio: str = ""
    bar: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = {True: "met", False: "**missed**", None: ""}[self.met]
        return f"| {' | '.join([*self[:-1], verdict])} |"


@dataclass
class Setup:
    quick: bool
    card: str | None
    """The device of the group `gpu`."""
    folder: Path

    @property
    def budget(self) -> float:
        return 0.3 if self.quick else 2.0

    def step(self, contender: str, name: str, device: str, **settings: Any) -> tuple[float, int]:
        settings |= {"width": 8} if self.quick and name == "vdat" else {}
        return apart("steps:time_step", contender, name, device, self.budget, **settings)


def shown(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def within(work: str, seconds: float, limit: float) -> Row:
    return Row(work, shown(seconds), "", f"≤ {shown(limit)}", seconds <= limit)


def beside(work: str, theirs: float, ours: float, least: float | None) -> Row:
    bar, met = (f"≥ {least:g}×", theirs / ours >= least) if least else ("", None)
    return Row(work, shown(theirs), f"{theirs / ours:.2f}×", bar, met)


def grown(work: str, measured: str, ratio: float, most: float | None) -> Row:
    bar, met = (f"≤ {most:g}×", ratio <= most) if most else ("", None)
    return Row(work, measured, f"{ratio:.2f}×", bar, met)


def peers(
    setup: Setup, name: str, device: str, ours: float, bars: dict[str, float | None]
) -> Generator[Row, None, dict[str, float]]:
    """A row for each peer. Returns their seconds."""
    times = {}
    for peer, least in bars.items():
        if peer == "numpyro" and not find_spec("numpyro"):
            yield Row(f"… {PEERS[peer]}", "unmeasured: install the `bench` extra")
            continue
        try:
            times[peer] = setup.step(peer, name, device)[0]
        except multiprocessing.TimeoutError:
            yield Row(f"… {PEERS[peer]}", f"unmeasured: no answer in {LONGEST_SECONDS} s")
        except Exception as error:  # A peer that fails must not cost pgmuda's later rows.
            yield Row(f"… {PEERS[peer]}", f"unmeasured: it raised {type(error).__name__}")
            traceback.print_exc()
        else:
            yield beside(f"… {PEERS[peer]}", times[peer], ours, least)
    return times


def classes(setup: Setup, name: str, device: str, few: float, most: float | None) -> Row:
    many, _ = setup.step("pgmuda", name, device, **MANY_CLASSES)
    return grown("… with 1,000 classes, not 10", shown(many), many / few, most)


def gpu(setup: Setup) -> Iterator[Row]:
    if not (card := setup.card):
        yield Row("VDAT steps on a GPU", "unmeasured: no GPU")
        return
    where = "GPU" if card == "cuda" else "the CPU standing in"
    exact, memory = setup.step("pgmuda", "vdat", card)
    yield within(f"VDAT step, exact sum, {where}", exact, 7e-3)
    if card == "cuda":
        yield Row("… peak memory", f"{memory / 1e9:.2f} GB", "", "≤ 2 GB", memory <= 2e9)
    graph_only, _ = setup.step("pgmuda", "vdat", card, compile=False)
    yield beside("… with `compile = false`", graph_only, exact, None)
    bars = {"parallel": 3, "sequential": None, "numpyro": 1}
    times = yield from peers(setup, "vdat", card, exact, bars)
    sampled, _ = setup.step("pgmuda", "vdat", card, **SAMPLED)
    yield within(f"VDAT step, sum-and-sample, {where}", sampled, 4e-3)
    if "numpyro" in times:
        yield beside("… NumPyro's exact step", times["numpyro"], sampled, 2)
    yield classes(setup, "vdat", card, sampled, 1.5)


def prepare(setup: Setup, card: str) -> None:
    """Compiles the steps of `gpu` side by side. torch keeps the kernels on disk for the timing."""
    variants = [{}, SAMPLED, MANY_CLASSES]
    with ThreadPoolExecutor(len(variants)) as pool:
        list(pool.map(lambda settings: setup.step("pgmuda", "vdat", card, **settings), variants))


def vdat(setup: Setup) -> Iterator[Row]:
    exact, _ = setup.step("pgmuda", "vdat", "cpu")
    yield Row("VDAT step, exact sum", shown(exact))
    yield from peers(setup, "vdat", "cpu", exact, {"parallel": 1, "sequential": 2, "numpyro": None})
    chunked, _ = setup.step("pgmuda", "vdat", "cpu", memory=0.02 if setup.quick else 0.25)
    yield beside("… pgmuda, in chunks", chunked, exact, None)
    sampled, _ = setup.step("pgmuda", "vdat", "cpu", **SAMPLED)
    yield Row("VDAT step, sum-and-sample", shown(sampled))
    yield classes(setup, "vdat", "cpu", sampled, 1.5)


def small(setup: Setup) -> Iterator[Row]:
    for name, more in (("gmdi", {}), ("m2", {"numpyro": None})):
        ours, _ = setup.step("pgmuda", name, "cpu")
        yield Row(f"{name.upper()} step", shown(ours))
        plain, _ = setup.step("pgmuda", name, "cpu", capture=False)
        yield beside("… pgmuda, `capture = false`", plain, ours, None)
        yield from peers(setup, name, "cpu", ours, {"parallel": 2, **more})
    sampled, _ = setup.step("pgmuda", "m2", "cpu", **SAMPLED)
    yield Row("M2 step, sum-and-sample", shown(sampled))
    yield classes(setup, "m2", "cpu", sampled, 1.5)


def front_end(setup: Setup) -> Iterator[Row]:
    large = setup.folder / "large.pgm"
    large.write_text(commands.large_spec(500), encoding="utf-8")
    for title, spec, limit in (("VDAT", VDAT, 0.6), ("500 nodes", large, 3)):
        for command in ("check", "elbo", "compile"):
            yield within(f"`{command}`, {title}", commands.time_command(command, spec), limit)


def growth(setup: Setup) -> Iterator[Row]:
    steps = 10 if setup.quick else 100
    seconds, memory = apart("growth:time_epoch", 50, 200, steps)
    yield Row("GMDI epoch, 50 domains of 200 rows", f"{shown(seconds)}, {memory / 1e6:.0f} MB")
    for title, sizes in (("rows", (50, 2000)), ("domains", (500, 200))):
        longer, more = apart("growth:time_epoch", *sizes, steps)
        yield grown(f"… 10× the {title}: time", shown(longer), longer / seconds, 10)
        yield grown(f"… 10× the {title}: memory", f"{more / 1e6:.0f} MB", more / memory, 10)
    few, many = (apart("growth:time_distances", count, setup.budget) for count in (100, 1000))
    yield Row("Pooled distances, 100 domains of 100 rows", shown(few))
    yield grown("… 1,000 domains, so 100× the pairs", shown(many), many / few, None)


def start_up(setup: Setup) -> Iterator[Row]:
    spec, table = setup.folder / "three.pgm", setup.folder / "table.csv"
    rows = 5000 if setup.quick else 100_000
    spec.write_text(commands.THREE_LINES, encoding="utf-8")
    commands.write_table(table, rows)
    for work, seconds in commands.through_cli(spec, table, setup.folder / "cli").items():
        yield Row(f"Command, {rows:,} rows: {work}", shown(seconds))
    for work, seconds in apart("commands:through_python", spec, table, setup.folder / "py").items():
        yield Row(f"Python: {work}", shown(seconds))


GROUPS: dict[str, Callable[[Setup], Iterator[Row]]] = {
    group.__name__.replace("_", "-"): group
    for group in (gpu, vdat, small, front_end, growth, start_up)
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="smaller work, which tests no bar")
    parser.add_argument("--without-card", action="store_true", help="run `gpu` on the CPU")
    parser.add_argument("--prepare", action="store_true", help="only compile the steps of `gpu`")
    options = parser.parse_args(arguments)
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no group is called {min(unknown)}; choose from {', '.join(GROUPS)}")
    found = apart("steps:hardware")
    print(f"{found['cpu']}; {found['gpu'] or 'no GPU'}; Python {platform.python_version()}", end="")
    print(f"; torch {found['torch']}; load {os.getloadavg()[0]:.2f}\n")
    card = "cpu" if options.without_card else "cuda" if found["gpu"] else None
    with TemporaryDirectory() as folder:
        setup = Setup(options.quick, card, Path(folder))
        if options.prepare:
            return prepare(setup, card) if card else None
        print("| Work | Measured | Ratio | Bar | |\n|---|--:|--:|---|---|", flush=True)
        for name in options.groups or GROUPS:
            for row in GROUPS[name](setup):
                print(row._replace(bar="", met=None) if options.quick else row, flush=True)


if __name__ == "__main__":
    main()
