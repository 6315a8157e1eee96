"""A finished run."""

from pathlib import Path
from typing import Any

from attrs import frozen

from pgmuda.training.devices import choose_device
from pgmuda.training.folder import METRICS, WEIGHTS, Folder
from pgmuda.training.trained import Trained, describe, open_trained


@frozen(eq=False)
class Run:
    trained: Trained
    metrics: dict[str, Any]
    history: list[dict[str, float]]
    path: Path | None = None

    def save(self, path: str | Path) -> None:
        """Write a run folder, which must not exist yet."""
        folder = Folder.create(Path(path))
        describe(folder, self.trained.spec, self.trained.manifest)
        self.write_results(folder)

    def write_results(self, folder: Folder) -> None:
        folder.write_history(self.history)
        folder.write_tensors(WEIGHTS, self.trained.module.state_dict())
        # Last, since it marks the run as finished.
        folder.write_json(METRICS, self.metrics)


def load_run(path: str | Path, device: str | None = None, trust: bool = False) -> Run:
    """Open a run folder. Nothing in it is executed."""
    folder = Folder(Path(path))
    trained = open_trained(folder.path, choose_device(device), trust)
    return Run(trained, folder.read_json(METRICS), folder.read_history(), folder.path)
