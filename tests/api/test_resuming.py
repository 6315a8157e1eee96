import numpy as np

from pgmuda.api.resuming import pair_to_train
from pgmuda.data.load import Request
from pgmuda.syntax.source import Source
from tests.formats.record import HERE, SPECS, visits


def test_a_released_run_resumes_with_its_stored_scaling_and_a_new_run_fits_its_own():
    def spread(resume):
        columns = visits()
        columns = columns | {"a": 10 * columns["a"]}
        request = Request(columns, ("outcome",), "site", ("west",), ignore=("cost",))
        source, folder = Source("terms", SPECS["terms"]), HERE / "1" / "unfinished"
        return pair_to_train(source, request, {}, folder, resume)[1].train.values["x"][:, 0].std()

    np.testing.assert_allclose([spread(resume=True), spread(resume=False)], [10, 1], rtol=0.02)
