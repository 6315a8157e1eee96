"""A lack of memory is named as that, wherever it shows."""

import pytest
import torch
from torch import nn

import pgmuda
from pgmuda.runtime import Network
from pgmuda.training import memory
from pgmuda.training.memory import OutOfMemory, enough_memory
from pgmuda.training.store import Store
from pgmuda.training.trainer import Trainer
from tests.tiny import CPU
from tests.training.test_fast_paths import on_each_device


def exhaust(device):
    """Asks for more than any address space has. A card's refusal is acted out."""
    if device.type == "cuda":
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
    torch.ones(1).new_empty(1 << 58)


def fit(network="linear", **how):
    return pgmuda.parse(f"x → y via {network}").fit("moons", steps=2, verbose=False, **how)


def test_weights_that_cannot_fit_are_refused_before_they_are_made(monkeypatch):
    monkeypatch.setattr(memory, "capacity", lambda device: 1e9)
    filled = []
    monkeypatch.setattr(torch.Tensor, "uniform_", lambda one, *_, **__: filled.append(one) or one)
    with pytest.raises(OutOfMemory, match=r"at least 0\.4 GB.*offers 1\.0 GB"):
        fit("mlp(10000, 10000)", device="cpu")
    assert filled and max(one.nbytes for one in filled) < 1e6


@on_each_device
def test_weights_that_fit_but_could_not_be_trained_are_refused(device, monkeypatch):
    monkeypatch.setattr(memory, "capacity", lambda one: 6e6 if one.type == device.type else 1e12)
    with pytest.raises(OutOfMemory, match="too large for memory"):
        fit("mlp(500, 500)", device=str(device))


def test_a_run_whose_checkpoint_would_not_fit_is_refused_before_it_starts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(memory, "capacity", lambda device: 12e6)
    fit("mlp(500, 500)")
    with pytest.raises(OutOfMemory, match="too large for memory"):
        fit("mlp(500, 500)", out="run")
    assert not list(tmp_path.iterdir())


@on_each_device
@pytest.mark.parametrize("part", ["_phases", "_ascend", "refresh", "finish"])
def test_running_out_anywhere_in_training_is_explained(part, device, monkeypatch):
    monkeypatch.setattr(Trainer, part, lambda *_: exhaust(device))
    where = "this machine" if device == CPU else "the GPU cuda"
    with pytest.raises(OutOfMemory, match=f"^{where}.* ran out of memory"):
        fit(device=str(device))


def test_running_out_in_a_users_network_is_not_blamed_on_its_shapes(monkeypatch):
    monkeypatch.setattr(nn.Tanh, "forward", lambda *_: exhaust(CPU))
    with pytest.raises(OutOfMemory, match="this machine ran out of memory"):
        fit('python("torch.nn:Tanh")')


@pytest.mark.parametrize(
    ("error", "where"),
    [
        (MemoryError(), "this machine"),
        (RuntimeError("CUDA error: out of memory"), "the GPU cuda:1"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling"), "the GPU cuda:1"),
    ],
)
def test_each_allocators_refusal_is_known(error, where):
    with (
        pytest.raises(OutOfMemory, match=f"^{where} ran out of memory while testing"),
        enough_memory(torch.device("cuda", 1), "while testing"),
    ):
        raise error


def test_other_errors_pass_unchanged():
    with pytest.raises(RuntimeError, match="size"), enough_memory(CPU, "while testing"):
        torch.ones(2) + torch.ones(3)


@on_each_device
def test_running_out_while_opening_a_run_does_not_call_it_damaged(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit(out="run", device="cpu")
    method = "load_state_dict" if device == CPU else "to"
    monkeypatch.setattr(nn.Module, method, lambda *_: exhaust(device))
    with pytest.raises(OutOfMemory, match="while opening the run") as caught:
        pgmuda.load_run("run", str(device))
    assert "damaged" not in str(caught.value)


@on_each_device
@pytest.mark.parametrize("place", [(Store, "tensor"), (Network, "forward")], ids=["data", "pass"])
def test_running_out_while_predicting_is_explained(place, device, monkeypatch):
    run = fit(device=str(device))
    monkeypatch.setattr(*place, lambda *_, **__: exhaust(device))
    with pytest.raises(OutOfMemory, match="ran out of memory"):
        run.predict("moons")
