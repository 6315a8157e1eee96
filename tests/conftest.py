import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets. Tests that ask for it skip without one."""
    folder = Path(os.environ.get("PGMUDA_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set PGMUDA_DATA to a folder of the real data sets")
    return folder
