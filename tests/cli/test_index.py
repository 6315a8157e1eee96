import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pgmuda.analysis.index_plot import plot_indices
from pgmuda.analysis.indices import Indices


def made_up(size=2):
    rng = np.random.default_rng(0)
    mean = rng.normal(size=(9, size)) * [3, 1][:size]
    truth = mean.sum(1, keepdims=True) + rng.normal(size=(9, 1))
    names = (r"$\oops$ <b>", *"abcdefgh")
    return Indices("θ", names, np.arange(9) > 2, mean, np.ones_like(mean), None, truth)


def test_agreement_is_pearson_correlation():
    found = made_up()
    (agreement,), truth = found.agreement(), found.truth[:, 0]
    axis = np.linalg.eigh(np.cov(found.mean.T)).eigenvectors[:, -1]
    design = np.column_stack([found.mean, np.ones(9)])
    fitted = design @ np.linalg.lstsq(design, truth, rcond=None)[0]
    assert agreement.principal == pytest.approx(abs(stats.pearsonr(found.mean @ axis, truth)[0]))
    assert agreement.fitted == pytest.approx(stats.pearsonr(fitted, truth)[0])


def test_names_are_plotted_as_text():
    assert plot_indices(made_up(size=1), "svg").startswith(b"<?xml")


def test_the_index_of_an_arc_follows_its_angle(cli, here):
    assert cli("train", "gmdi", "--data", "arc", "--steps", 20, "--out", "run")[0] == 0
    code, out, _ = cli("index", "run", "-o", "index.csv")
    table = pd.read_csv("index.csv")
    assert code == 0 and "0.99" in out.split("principal axis")[1]
    assert table["side"].tolist() == ["source"] * 4 + ["target"] * 8
    assert abs(table[["θ[0]", "θ[1]"]].corrwith(table["true[0]"])).max() > 0.7
    assert (table["spread θ[0]"] > 0).all()

    assert cli("index", "run", "--latent", "theta", "-o", "plots/index.png")[0] == 0
    assert (here / "plots/index.png").read_bytes().startswith(b"\x89PNG")
    assert "not an index" in cli("index", "run", "--latent", "z")[2]
    assert "can't write" in cli("index", "run", "-o", "index.docx")[2]


def test_a_model_without_an_index_says_so(cli, here, finished):
    code, _, error = cli("index", finished)
    assert code == 1 and "infers no index" in error
