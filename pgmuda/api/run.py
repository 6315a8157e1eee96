"""A finished run."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve, frozen
from numpy.typing import NDArray

from pgmuda import terminal
from pgmuda.analysis.indices import Indices, domain_indices
from pgmuda.analysis.metrics import measure, measure_fresh
from pgmuda.analysis.other_labels import estimate_given_others
from pgmuda.analysis.prediction import estimate, prediction_columns
from pgmuda.api.generation import Generated, sampled, translated
from pgmuda.api.inputs import as_request
from pgmuda.data.dataset import Dataset, Exam
from pgmuda.data.load import DataWarning, Fresh, reload
from pgmuda.data.sources.arrays import is_frame
from pgmuda.data.tabular.domains import named_domains
from pgmuda.data.write import data_files
from pgmuda.errors import DataError, PgmudaError
from pgmuda.outputs import check_output, write_output
from pgmuda.training.compiled import Module
from pgmuda.training.devices import choose_device
from pgmuda.training.folder import METRICS, REPORT, Folder
from pgmuda.training.trained import Trained, describe, open_trained, write_weights

_NO_DATA = "The run's data was not at hand, so the plots of its rows are left out."
_OTHER_DATA = "The plots of rows are of this data, and not of the run's own test rows:"


@frozen(eq=False, repr=False)
class Run:
    """A trained model with its preprocessing, its scores and its history.

    Methods that take `data` take it as `Model.fit` does, with the same options. Columns that
    are named as in training need none. `as_domain` treats every row as one of a known domain.
    """

    trained: Trained
    metrics: dict[str, Any]
    """As in `metrics.json`."""
    history: list[dict[str, float]]
    path: Path | None = None
    loaded: Dataset | None = None
    """Its own data, while that is still in memory."""

    def __repr__(self) -> str:
        shown = ("metric", "target", "source", "elbo", "steps")
        values = ((key, self.metrics.get(key)) for key in shown)
        facts = (f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v!r}" for k, v in values)
        return f"Run({self.trained.spec.model.name!r}, {', '.join(facts)})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle leaves the data out."""
        return Run, (self.trained, self.metrics, self.history, self.path)

    @property
    def module(self) -> Module:
        """The generated `nn.Module`, trained. It works on encoded values."""
        return self.trained.module

    def dataset(self, data_dir: Path | None = None) -> Dataset:
        """The data that it was trained and scored on, read again if need be."""
        return self.loaded or self.trained.manifest.dataset(data_dir)

    def read(self, data: Any, *, as_domain: str | int | None = None, **options: Any) -> Fresh:
        """New data, encoded as the training data was."""
        codec = self.trained.manifest.codec
        fresh = data
        if not isinstance(data, Fresh):
            fresh = reload(as_request(data, **options), codec)
            _warn(fresh.notes)
        if as_domain is None:
            return fresh
        (name,) = named_domains([str(as_domain)], codec.file_prefix, codec.domains, "--as-domain")
        count = len(fresh.exam.rows)
        rows = evolve(
            fresh.exam.rows,
            domain=np.full(count, codec.domains.index(name)),
            target=np.full(count, name in codec.targets),
        )
        return evolve(fresh, exam=evolve(fresh.exam, rows=rows))

    def predict(self, data: Any, **options: Any) -> Any:
        """`prediction`, with `probability_<class>` or `spread`, in your own labels and units.

        With several labels, each is predicted from the others that a row has, too.
        A data frame gives a data frame with the same index; anything else gives arrays by name.
        """
        if not self.trained.spec.model.labels:
            raise PgmudaError("this model has no label to predict; add one, as in `z → y`")
        fresh = self.read(data, **options)
        found, notes = estimate_given_others(self.trained, fresh.exam, fresh.domains)
        _warn(notes)
        columns = prediction_columns(self.trained, found)
        if not is_frame(data):
            return columns
        return type(data)(columns, **({"index": data.index} if hasattr(data, "index") else {}))

    def infer(self, data: Any, **options: Any) -> dict[str, NDArray[Any]]:
        """Each latent's mean under the guide, for each row. A class gives its probabilities."""
        fresh = self.read(data, **options)
        found = estimate(self.trained, fresh.exam.rows, fresh.domains, "infer")
        return {name: one.mean for name, one in found.items()}

    def indices(
        self,
        data: Any = None,
        *,
        latent: str | None = None,
        data_dir: Path | None = None,
        **options: Any,
    ) -> Indices:
        """Each domain's inferred index: of the domains in `data`, or else of the run's own."""
        if data is not None:
            fresh = self.read(data, data_dir=data_dir, **options)
            return domain_indices(self.trained, fresh.exam, fresh.domains, latent)
        own = self.dataset(data_dir)
        exam = Exam(own.train, {}, true_index=own.test.true_index)
        return domain_indices(self.trained, exam, own.codec.domains, latent)

    def translate(
        self,
        source: str | int,
        target: str | int,
        data: Any = None,
        *,
        map: str = "axes",
        count: int | None = None,
        mean: bool = False,
        seed: int = 0,
        **options: Any,
    ) -> Generated:
        """The rows of `source` in `data`, or else in the test rows, as `target` would have them.

        A grid of images has three rows: the originals, their reconstructions, the translations.
        """
        request, inputs = as_request(data, **options), self.trained.manifest.files
        if request.data is None:
            exam = self.dataset(request.data_dir).test
        else:
            fresh = self.read(request)
            exam, inputs = fresh.exam, (*inputs, *fresh.origin.files)
        how = {"method": map, "draw": not mean, "seed": seed}
        return translated(self.trained, exam, source, target, count, inputs, **how)

    def sample(
        self,
        count: int = 16,
        fix: Mapping[str, Any] | None = None,
        each: str | Sequence[str] = (),
        *,
        mean: bool = False,
        seed: int = 0,
    ) -> Generated:
        """`count` draws from `p` for each combination of the classes of `each`."""
        swept = [each] if isinstance(each, str) else each
        return sampled(self.trained, count, fix or {}, swept, mean=mean, seed=seed)

    def evaluate(self, data: Any = None, **options: Any) -> dict[str, Any]:
        """Scores on `data`. Without it, `metrics` measured again on the run's own test rows."""
        if data is None and options.pop("weight", None) is not None:
            raise PgmudaError("`weight` describes `data`, so give it too")
        if data is not None:
            return measure_fresh(self.trained, self.read(data, **options))
        return self.metrics | measure(
            self.trained, self.dataset(**options), self.metrics["seconds"]
        )

    def report(
        self,
        path: str | Path | None = None,
        data: Any = None,
        *,
        data_dir: Path | None = None,
        tell: Callable[[str], None] = terminal.tell,
        **options: Any,
    ) -> Path:
        """Write one HTML file: `path`, or else `report.html` in the run's folder, or here.

        Its errors and latents are those of `data`, or else of the run's own test rows. If
        those can't be read, it leaves them out, and `tell` hears why.
        """
        from pgmuda.analysis.report.page import report_page
        from pgmuda.analysis.report.rows import Examined

        path = Path(path or (self.path or Path()) / REPORT)
        if path.suffix.lower() != ".html":
            raise PgmudaError(f"a report is an HTML file; end the name of {path} in .html")
        inputs = list(self.trained.manifest.files)
        if isinstance(data, Fresh):
            inputs += data.origin.files
        elif data is not None:
            inputs += data_files(as_request(data, data_dir=data_dir, **options))
        check_output(path, inputs)
        examined = None
        summary: tuple[str, ...] = (_NO_DATA,)
        if data is not None:
            fresh = self.read(data, data_dir=data_dir, **options)
            examined = Examined(self.trained, fresh.exam, fresh.domains)
            summary = (_OTHER_DATA, *fresh.summary)
        else:
            try:
                own = self.dataset(data_dir)
                # A model without labels has no test rows.
                exam = own.test if len(own.test.rows) else Exam(own.train, {})
                examined, summary = Examined(self.trained, exam, own.codec.domains), own.summary
            except DataError as error:
                tell(f"The report leaves out the plots of rows, since {error}")
        page = report_page(self.trained, self.metrics, self.history, examined, summary)
        write_output(path, page, inputs)
        return path

    def save(self, path: str | Path) -> Path:
        """Write a run folder, which must not exist yet."""
        folder = Folder.create(Path(path))
        describe(folder, self.trained.spec, self.trained.manifest)
        self.write_results(folder)
        return folder.path

    def write_results(self, folder: Folder) -> None:
        folder.write_history(self.history)
        write_weights(folder, self.trained)
        # Last, since it marks the run as finished.
        folder.write_json(METRICS, self.metrics)


def _warn(notes: Iterable[str]) -> None:
    """From the caller's own line, however deep in pgmuda the note arose."""
    package, frame, level = str(Path(__file__).parents[1]), inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(package + os.sep):
        frame, level = frame.f_back, level + 1
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=level)


def load_run(path: str | Path, device: str | None = None, trust: bool = False) -> Run:
    """Open a run folder. Nothing in it is executed.

    `trust` lets a run that was trained elsewhere import what its spec's `python(...)` names.
    """
    # A link such as runs/latest may point at another run by the time that this one is used.
    folder = Folder(Path(path).resolve() if Path(path).is_symlink() else Path(path))
    trained = open_trained(folder.path, choose_device(device), trust)
    return Run(trained, folder.read_json(METRICS), folder.read_history(), folder.path)
