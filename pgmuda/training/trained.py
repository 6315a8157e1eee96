"""A trained model, and its way into and out of a run folder."""

from pathlib import Path

import torch
from attrs import frozen

from pgmuda.emit.expand import expand
from pgmuda.emit.pyro.module import emit_module
from pgmuda.errors import PgmudaError
from pgmuda.objective.spec import Spec, read_spec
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


def describe(folder: Folder, spec: Spec, manifest: Manifest) -> None:
    """Write all that is known before training."""
    text = expand(spec)
    trust.remember(spec, text)
    folder.write(SPEC, text)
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
        trust.require_trust(spec, expand(spec))
    if not folder.has(WEIGHTS):
        raise PgmudaError(f"{path} did not finish. Run its train command again with --resume.")
    weights, _ = folder.read_tensors(WEIGHTS)
    with torch.random.fork_rng([]):
        module = build(spec, manifest.rows)
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise folder.damaged(WEIGHTS, error) from error
    return Trained(spec, module.to(device).eval(), manifest, device)
