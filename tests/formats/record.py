"""Trains the runs of a new format, and records what they give.

Run `python -m tests.formats.record` once, when a format is released. It changes no run that exists.
"""

import json
import signal
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np

import pgmuda
from pgmuda.training.folder import FORMAT

HERE = Path(__file__).parent

SPECS = {
    # A derived guide for each pattern, behind a decoder that reads the domain by its batch norm.
    "derived": """
        latent z : real[2]; domain d
        z → x via mlp(4, norm = batch(per = d)); z → y via linear
    """,
    # Two labels, a deterministic node and an exact posterior.
    "patterns": """
        label y; label cost : real; domain d
        latent c : class[2]; latent z : real[2]; latent s : positive[1]
        net mix = mlp(4, norm = batch(per = d)) | linear(2)
        m := mix(z)
        c → z; z → y via linear; z → cost via mlp(3, act = tanh)
        m, s → x ~ Normal(scale = s + param) via mlp(4, norm = batch(per = d))
        q { x → y via mlp(4); x, y → cost via linear; x, z → s via linear }
    """,
    # Nothing is learned by gradients, and all of the state has sizes that only fitting settles.
    "fitted": 'extends "adapt"',
    # The objective has networks and state of its own.
    "terms": """
        latent z : real[2]; domain d
        z → x via mlp(4); z → y via linear
        q { x → z via mlp(4, norm = layer, dropout = 0.1) }
        maximize {
            elbo
            - 0.1 * adversary(z → d, via = mlp(4))
            - 0.1 * balance(y)
            - 0.1 * contrastive(z, via = linear(2))
        }
    """,
}


def visits(rows=90):
    """With one wild reading, since how a column is scaled is part of a run."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, rows)).round(3)
    b[7] = 500
    site = np.resize(["north", "south", "west"], rows)
    outcome = np.where(a + rng.normal(size=rows) > 0, "yes", "no")
    return {"a": a, "b": b, "site": site, "outcome": outcome, "cost": (3 * a + 10).round(3)}


def fit(name, out, **options):
    model = pgmuda.parse(SPECS[name], batch=16, lr=0.03)
    labels = {"y": "outcome", "cost": "cost"} if name == "patterns" else {"y": "outcome"}
    given = {"bind": labels, "ignore": [] if name == "patterns" else ["cost"]}
    options |= {"domain": "site", "target": "west", "device": "cpu", "verbose": False}
    return model.fit(visits(), steps=20, out=out, **given, **options)


def interrupt(name, out):
    """Leave a run unfinished, with a checkpoint half way."""
    from pgmuda.training.trainer import Trainer

    step = Trainer.step

    def step_until_half_way(trainer):
        if trainer.done == 9:
            signal.raise_signal(signal.SIGINT)
        return step(trainer)

    with mock.patch.object(Trainer, "step", step_until_half_way), suppress(KeyboardInterrupt):
        fit(name, out)


def outputs(run, rows):
    """What a run predicts and infers for some rows, and what it decodes from fixed causes."""
    rows = {name: np.array(column) for name, column in rows.items()}
    model, codec = run.trained.spec.model, run.trained.manifest.codec
    causes = {}
    for name in model.with_role("latent", "label", "domain"):
        type_ = model.variables[name].type
        if name == model.domain:
            causes[name] = codec.domains[-1]
        elif type_.kind == "class":
            causes[name] = codec.classes(name)[-1] if name in model.labels else 1
        else:
            weights = np.arange(1.0, type_.size + 1)
            causes[name] = weights / weights.sum()
    if "x" in model.conditioned:
        causes["x"] = 0.5
    decoded = run.sample(1, causes, mean=True)
    images = {} if decoded.images is None else {"image": decoded.images}
    found = {
        "predictions": run.predict(rows),
        "inferred": run.infer(rows),
        "decoded": decoded.columns | images,
    }
    return {
        kind: {name: np.asarray(values).flatten().tolist() for name, values in arrays.items()}
        for kind, arrays in found.items()
    }


def main():
    folder = HERE / str(FORMAT)
    for name in SPECS:
        if not (folder / name).exists():
            rows = {column: visits()[column][:4].tolist() for column in ("a", "b", "site")}
            record = {"rows": rows} | outputs(fit(name, folder / name), rows)
            (folder / f"{name}.json").write_text(json.dumps(record) + "\n", encoding="utf-8")
    if not (folder / "unfinished").exists():
        interrupt("terms", folder / "unfinished")


if __name__ == "__main__":
    main()
