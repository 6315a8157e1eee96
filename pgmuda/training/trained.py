"""A trained model, and its way into and out of a run folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from attrs import frozen

from pgmuda.emit.expand import expand
from pgmuda.emit.pyro.module import emit_module
from pgmuda.errors import PgmudaError
from pgmuda.objective.spec import Spec, read_spec
from pgmuda.runtime.outside import restoring
from pgmuda.syntax.source import Source
from pgmuda.training import trust
from pgmuda.training.compiled import Module, build
from pgmuda.training.folder import CODE, SPEC, WEIGHTS, Folder
from pgmuda.training.manifest import Manifest


@frozen(eq=False)
class Trained:
    spec: Spec
    module: Module
    manifest: Manifest
    device: torch.device

    def __reduce__(self) -> tuple[Any, ...]:
        """The module's class is made at run time, so a pickle holds what makes it again."""
        weights = {key: value.cpu().numpy() for key, value in self.module.state_dict().items()}
        return _unpickled, (expand(self.spec), self.manifest, weights)


def describe(folder: Folder, spec: Spec, manifest: Manifest) -> None:
    """Write all that is known before training."""
    trust.remember(spec, folder.path)
    folder.write(SPEC, expand(spec))
    folder.write(CODE, emit_module(spec))
    manifest.write(folder)


def stored_spec(folder: Folder, manifest: Manifest) -> Spec:
    return read_spec(Source(str(folder.path / SPEC), folder.read(SPEC)), manifest.schema)


def open_trained(path: Path, device: torch.device, trusted: bool = False) -> Trained:
    """The module is compiled anew from the stored spec; `model.py` is only there to be read."""
    folder = Folder(path)
    manifest = Manifest.read(folder)
    spec = stored_spec(folder, manifest)
    if not trusted:
        trust.require_trust(spec, path)
    if not folder.has(WEIGHTS):
        raise PgmudaError(f"{path} did not finish. Run its train command again with --resume.")
    weights, _ = folder.read_tensors(WEIGHTS)
    try:
        return _restored(spec, manifest, weights, device)
    except RuntimeError as error:
        raise folder.damaged(WEIGHTS, error) from error


def _restored(
    spec: Spec, manifest: Manifest, weights: Mapping[str, torch.Tensor], device: torch.device
) -> Trained:
    trust.find_local_modules(spec)
    with torch.random.fork_rng([]), restoring():
        module = build(spec, manifest.rows)
    module.load_state_dict(weights)
    return Trained(spec, module.to(device).eval(), manifest, device)


def _unpickled(text: str, manifest: Manifest, arrays: Mapping[str, Any]) -> Trained:
    spec = read_spec(Source(SPEC, text), manifest.schema)
    weights = {key: torch.tensor(array) for key, array in arrays.items()}
    return _restored(spec, manifest, weights, torch.device("cpu"))
