import os
from pathlib import Path

import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: needs a CUDA card, and skips without one")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def _state_folder(tmp_path_factory):
    """A run notes its data's full path in the user's state folder, which tests must not fill."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets. Tests that ask for it skip without one."""
    folder = Path(os.environ.get("PGMUDA_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set PGMUDA_DATA to a folder of the real data sets")
    return folder


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its exit code, stdout and stderr."""
    from pgmuda.cli.main import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return int(stop.value.code or 0), *capsys.readouterr()

    return run


@pytest.fixture
def doubles():
    """Double precision, so that two ways to one number agree far beyond any real mistake."""
    import torch

    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)
