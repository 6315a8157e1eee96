import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from pgmuda import DataError, PGMClassifier, PGMRegressor, PgmudaError

QUICK = {"spec": "x, d → y via linear", "steps": 15, "settings": {"lr": 0.2}}
RANDOM_BATCHES = {
    f"check_sample_weight_equivalence_on_{kind}_data": "weighted and repeated rows are drawn apart"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [PGMClassifier(**QUICK), PGMRegressor(**QUICK)], expected_failed_checks=lambda _: RANDOM_BATCHES
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture
def data():
    x = np.random.default_rng(0).normal(size=(120, 2))
    return x, (x[:, 0] > 0).astype(int), np.resize([1, 2, -1, -2], 120)


@pytest.mark.parametrize("kind", [PGMClassifier, PGMRegressor])
def test_target_labels_are_never_read(data, kind):
    x, y, domain = data
    method = "predict_proba" if kind is PGMClassifier else "predict"
    found = [
        getattr(kind(steps=3).fit(x, np.where(domain < 0, other, y), domain), method)(x, domain)
        for other in (y, -1, 7, np.nan)
    ]
    assert all(np.array_equal(found[0], other) for other in found)


def test_unlabelled_rows_are_the_target_where_no_domains_are_given(data):
    x, y, domain = data
    masked = np.where(domain < 0, -1, y)
    plain = PGMClassifier(**QUICK).fit(x, masked)
    told = PGMClassifier(**QUICK).fit(x, masked, np.sign(domain))
    assert list(plain.classes_) == [0, 1]
    assert np.array_equal(plain.predict_proba(x), told.predict_proba(x, np.full(120, -1)))


def test_text_labels_may_be_missing(data):
    x, y, domain = data
    labels = np.array(["no", "yes"], dtype=object)[y]
    labels[:5], labels[5:10] = None, np.nan
    assert set(PGMClassifier(**QUICK).fit(x, labels, domain).predict(x)) == {"no", "yes"}


def test_without_domains_a_prediction_is_the_mean_over_the_targets(data):
    x, y, domain = data
    fitted = PGMClassifier(**QUICK).fit(x, y, domain)
    first, second = (fitted.predict_proba(x, np.full(120, one)) for one in (-1, -2))
    assert not np.allclose(first, second)
    assert np.allclose(fitted.predict_proba(x), (first + second) / 2)


def test_a_spec_needs_one_label(data):
    with pytest.raises(PgmudaError, match="one label, and this has 0"):
        PGMClassifier("z → x").fit(*data)


def test_bad_domains_are_refused(data):
    x, y, domain = data
    with pytest.raises(DataError, match="whole numbers"):
        PGMClassifier(**QUICK).fit(x, y, domain / 3)
    with pytest.raises(DataError, match="no label in a source row"):
        PGMClassifier(**QUICK).fit(x, y, -abs(domain))
    with pytest.raises(DataError, match="never saw the domain -9"):
        PGMClassifier(**QUICK).fit(x, y, domain).predict(x, np.full(120, -9))


@pytest.mark.parametrize("kind", [PGMClassifier, PGMRegressor])
def test_a_skada_pipeline_hands_over_the_domains_and_the_target_rows(data, kind):
    import sklearn

    # Importing skada turns metadata routing on for good.
    with sklearn.config_context(enable_metadata_routing=True):
        from skada import make_da_pipeline

        x, y, domain = data
        y = y if kind is PGMClassifier else x[:, 0] * 3
        masked = np.where(domain < 0, -1 if kind is PGMClassifier else np.nan, y)
        pipeline = make_da_pipeline(StandardScaler(), kind(**QUICK))
        pipeline.fit(x, masked, sample_domain=domain)
        scaled = StandardScaler().fit_transform(x)
        alone = kind(**QUICK).fit(scaled, masked, domain)
        target = domain < 0
        assert list(pipeline[-1].get_estimator().domains_) == [-2, -1, 1, 2]
        assert np.allclose(pipeline.predict(x[target]), alone.predict(scaled[target]))
        score = pipeline.score(x[target], y[target], sample_domain=domain[target])
        assert score == pytest.approx(alone.score(scaled[target], y[target], None, domain[target]))
