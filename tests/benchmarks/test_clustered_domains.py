import numpy as np
import pytest
from attrs import evolve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score

import pgmuda
from benchmarks import clustered_domains as benchmark
from pgmuda.syntax.printer import show


def test_a_rows_class_needs_its_cluster():
    drawn = benchmark.draw(benchmark.DESIGNS["overlapping"], 80, np.random.default_rng(0))

    def linear_accuracy(domains):
        x, y = drawn.x[domains].reshape(-1, 2), drawn.y[domains].ravel()
        return LogisticRegression().fit(x, y).score(x, y)

    assert linear_accuracy(slice(None)) < 0.6
    assert min(linear_accuracy(drawn.cluster == at) for at in range(benchmark.CLUSTERS)) > 0.9


@pytest.mark.parametrize("name", benchmark.DESIGNS)
def test_the_domains_form_clusters_unless_the_design_says_not(name):
    design = benchmark.DESIGNS[name]
    drawn = benchmark.draw(design, 200, np.random.default_rng(0))
    agreement = adjusted_rand_score(drawn.cluster, benchmark.k_means(drawn.x.mean(1)).labels_)
    assert agreement > 0.85 if design.clustered else agreement < 0.05


def test_the_two_specs_share_their_objective_and_settings():
    table = benchmark.draw(benchmark.DESIGNS["apart"], 8, np.random.default_rng(0)).table("d")
    gmdi, vdi = (
        pgmuda.load(name, **overrides).with_data(table, label="y", domain="w", target=["d007"])
        for name, overrides in benchmark.SPECS.items()
    )
    assert set(gmdi.graph) - set(vdi.graph) == {"β", "v"}
    terms = [[(own.term.title, show(own.weight)) for own in m.spec.objective] for m in (gmdi, vdi)]
    assert terms[0] == terms[1]
    # Only the mixture's class is ever summed over.
    assert evolve(gmdi.spec.settings, estimator=vdi.spec.settings.estimator) == vdi.spec.settings


def test_every_method_is_scored_on_targets_and_on_new_domains():
    found = dict(benchmark.measure(benchmark.DESIGNS["apart"], seed=0, steps=40))
    assert (found["gmdi"]["count"], found["gmdi"]["ARI"], found["gmdi"]["ARI new"]) == (4, 1, 1)
    for score in ("target", "new"):
        assert found["linear"][score] < 60 and found["k-means, then linear"][score] > 90
        assert found["gmdi − vdi"][score] == found["gmdi"][score] - found["vdi"][score]
