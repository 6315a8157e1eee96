import numpy as np
import pandas as pd
import pytest

from pgmuda.cli.main import main

SPEC = """
latent h, z : real[2]
y → h
d → z
h, z → x via linear
q {
    x, d → y via mlp(8)
    x, y → h via linear
    x, d → z via linear
}
train { steps = 12; batch = 16 }
"""
OPTIONS = ("--label", "outcome", "--domain", "hospital", "--target", "north")


def make_visits(rows=150):
    rng = np.random.default_rng(0)
    ill = rng.random(rows) < 0.5
    return pd.DataFrame(
        {
            "pulse": rng.normal(70 + 20 * ill, 5).round(1),
            "ward": rng.choice(["heart", "eye"], rows),
            "hospital": np.resize(["north", "south", "east"], rows),
            "outcome": np.where(ill, "ill", "well"),
        }
    )


@pytest.fixture
def visits():
    return make_visits()


@pytest.fixture
def here(tmp_path, monkeypatch, visits):
    """A working directory with model.pgm and visits.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pgmuda.training.trust.user_cache_path", lambda _: tmp_path / "cache")
    (tmp_path / "model.pgm").write_text(SPEC, encoding="utf-8")
    visits.to_csv("visits.csv", index=False)
    return tmp_path


@pytest.fixture
def command():
    """The arguments that train in `here`."""
    return lambda *more, data="visits.csv": ["train", "model.pgm", "--data", data, *OPTIONS, *more]


@pytest.fixture
def train(cli, here, command):
    return lambda *more, **data: cli(*command(*more, **data))


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A run that no test changes."""
    folder = tmp_path_factory.mktemp("finished")
    (folder / "model.pgm").write_text(SPEC, encoding="utf-8")
    make_visits().to_csv(folder / "visits.csv", index=False)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.chdir(folder)
        main(["train", "model.pgm", "--data", "visits.csv", *OPTIONS, "--steps", "60"])
    assert not stop.value.code
    return (folder / "runs" / "latest").resolve()


@pytest.fixture
def predict(cli, here, finished):
    """Predicts a data frame through a file, and gives the output, or else the error."""

    def predict(frame, *more, run=finished):
        frame.to_csv("new.csv", index=False)
        code, _, error = cli("predict", run, "--data", "new.csv", "-o", "scored.csv", *more)
        assert (here / "scored.csv").exists() or code == 1
        return error if code else pd.read_csv("scored.csv")

    return predict
