import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import pgmuda

SPEC = "y → h\nd → z\nh, z → x"


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    values = pd.DataFrame(rng.normal(size=(90, 2)), columns=["a", "b"], index=range(500, 590))
    return values.assign(kind=np.where(values.a > 0, "up", "down"), site=np.arange(90) % 3)


@pytest.fixture(scope="module")
def fit():
    model = pgmuda.parse(SPEC, steps=4)
    return lambda *data, **options: model.fit(*data, target=2, verbose=False, **options)


@pytest.fixture(scope="module")
def run(fit, frame):
    return fit(frame, label="kind", domain="site")


def test_reading_a_spec_needs_no_torch():
    script = """
import sys, pgmuda
model = pgmuda.load("gmdi")
model.graph, model.bounds, model.elbo("latex"), model.code(), model.expand(), repr(model)
print("torch" in sys.modules, "sklearn" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False False\n"


def test_every_public_name_exists():
    assert sorted(name for names in pgmuda._HOMES.values() for name in names) == dir(pgmuda)
    assert all(getattr(pgmuda, name).__name__ == name for name in pgmuda.__all__)
    assert not hasattr(pgmuda, "nothing")


def test_a_model_shows_what_the_commands_do(cli, tmp_path):
    model = pgmuda.load("vdat", γs=0.25)
    assert model.elbo() == cli("elbo", "vdat", "--set", "γs=0.25")[1]
    assert model.set(γs=2).code() == cli("compile", "vdat", "--set", "γs=2")[1]
    assert model.render(tmp_path / "vdat.svg").read_text("utf-8").startswith("<svg")


def test_graphs_and_bounds():
    model = pgmuda.parse(SPEC)
    model.graph.clear()
    assert set(model.graph.edges) == {("y", "h"), ("d", "z"), ("h", "x"), ("z", "x")}
    assert ("x", "y") in model.guide_graph.edges
    assert set(map(str, model.bounds[1].terms)) == {"loglik(x)", "kl(y)", "kl(h)", "kl(z)"}


def test_a_fault_is_raised_on_reading():
    with pytest.raises(pgmuda.SpecError, match="<model>:1:"):
        pgmuda.parse("y → → x")
    with pytest.raises(pgmuda.PgmudaError, match="did you mean `latex`"):
        pgmuda.parse(SPEC).elbo("latx")


def test_build_takes_sizes_or_data(frame):
    model = pgmuda.parse(SPEC)
    assert model.build({"x": 5}, y=3, d=2).p_y().probs.shape == (3,)
    assert model.build(x=5, y=pgmuda.Type("real", (4,)), d=2).p_y().event_shape == (4,)
    assert model.with_data(frame, label="kind", domain="site").build().x_shape == (2,)
    with pytest.raises(pgmuda.PgmudaError, match="size of `x` is not known"):
        model.build(y=3, d=2)
    with pytest.raises(pgmuda.PgmudaError, match="`h` does not come from data"):
        model.build(h=3)


def test_every_form_of_data_gives_the_same_run(fit, run, frame, tmp_path):
    expected = run.predict(frame).probability_up.to_numpy()
    x, y, d = frame[["a", "b"]].to_numpy(), frame.kind.to_numpy(), frame.site.to_numpy()
    by_array = fit(x, label=list(y), domain=d).predict(torch.tensor(x), domain=d)
    by_name = fit({"x": x, "y": y, "d": d}).predict({"x": x, "d": d})
    mixed = fit(frame.drop(columns="kind"), label=frame.kind, domain="site").predict(frame)
    for found in (by_array, by_name, mixed):
        assert np.array_equal(found["probability_up"], expected)


def test_a_label_left_among_the_features_is_refused(fit, frame):
    with pytest.raises(pgmuda.DataError, match="write label='kind'"):
        fit(frame, label=frame.kind, domain="site")


def test_a_frame_keeps_its_index(run, frame):
    assert run.predict(frame[::2]).index.equals(frame.index[::2])
    assert run.infer(frame)["h"].shape == (90, 16)


def test_fit_writes_nothing_and_leaves_the_random_state(fit, frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state = torch.get_rng_state()
    fit(frame, label="kind", domain="site").predict(frame)
    assert torch.equal(state, torch.get_rng_state())
    assert not list(tmp_path.iterdir())


def test_a_run_survives_saving_and_pickling(run, frame, tmp_path):
    for again in (pgmuda.load_run(run.save(tmp_path / "run")), pickle.loads(pickle.dumps(run))):
        assert again.predict(frame).equals(run.predict(frame))
        assert (again.metrics, again.history) == (run.metrics, run.history)
        assert again.evaluate(frame)["target"] == run.evaluate()["target"] == run.metrics["target"]
        with pytest.raises(pgmuda.DataError, match="data in memory"):
            again.evaluate()
    with pytest.raises(pgmuda.PgmudaError, match="never overwritten"):
        run.save(tmp_path / "run")
