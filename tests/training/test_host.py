"""As a library, pgmuda leaves the program that calls it as it found it."""

import ctypes
import os
import pickle
import random
import signal
import sys
import threading
from contextlib import suppress

import numpy as np
import pyro
import pytest
import torch
from torch.backends import cuda, cudnn, mkldnn

import pgmuda
from pgmuda.api.train import Observer, train
from pgmuda.data.load import Request
from pgmuda.training import process
from pgmuda.training.devices import tuned
from pgmuda.training.randomness import generator_states
from pgmuda.training.switches import thread_count
from tests.tiny import CPU
from tests.training.test_fast_paths import on_each_device

SPEC = """
latent h, z : real[2]
y → h; d → z; h, z → x via linear
q { x → y via python("torch.nn:Tanh"); x, y → h via linear; x, d → z via linear }
train { batch = 4; capture = true }
"""
BACKENDS = (cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn)


def denormals_lost():
    """On any of torch's threads."""
    tiny = torch.full((1 << 19,), 1 << 8, dtype=torch.int32).view(torch.float32)
    return not (tiny * 2).view(torch.int32).all()


def switches():
    older = {}
    with suppress(RuntimeError):
        older["products"] = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        older["convolutions"] = cudnn.allow_tf32
    return older | {
        "precisions": [backend.fp32_precision for backend in BACKENDS],
        "cudnn": (cudnn.benchmark, cudnn.deterministic, cudnn.enabled),
        "torch checks": torch.distributions.Distribution._validate_args,
        "pyro checks": [p.is_validation_enabled() for p in (pyro.distributions, pyro.infer)],
        "threads": torch.get_num_threads(),
        "denormals": denormals_lost(),
    }


def everything(device):
    return switches() | {
        "torch": [state.tolist() for state in generator_states(device).values()],
        "python and numpy": pickle.dumps((random.getstate(), np.random.get_state())),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "path": list(sys.path),
        "environment": dict(os.environ),
        "pyro's parameters": list(pyro.get_param_store()),
        "gradients": torch.is_grad_enabled(),
    }


@pytest.fixture
def unusual_host():
    """A program that has set every switch the other way."""
    precisions = [backend.fp32_precision for backend in BACKENDS]
    torch.set_float32_matmul_precision("medium")
    torch.distributions.Distribution.set_default_validate_args(False)
    cudnn.benchmark = True
    torch.set_flush_denormal(True)
    yield
    torch.set_flush_denormal(False)
    cudnn.benchmark = False
    torch.distributions.Distribution.set_default_validate_args(True)
    torch.set_float32_matmul_precision("highest")
    for backend, precision in zip(BACKENDS, precisions, strict=True):
        backend.fp32_precision = precision


@on_each_device
def test_no_call_changes_anything_outside_itself(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pgmuda.training.trust.user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda _: pytest.fail("it seeds all cards"))
    model, where = pgmuda.parse(SPEC), str(device)
    calls = [
        lambda: model.fit("moons", steps=2, device=where, verbose=False),
        lambda: run.predict("moons"),
        lambda: run.sample(2),
        lambda: run.translate("upright", "rotated", count=2),
        lambda: pgmuda.load_run(tmp_path / "run", where),
    ]
    # The first use imports libraries, some of which set variables of their own.
    run = model.fit("moons", steps=2, device=where, verbose=False, out=tmp_path / "run")
    for call in calls:
        torch.rand(1), torch.rand(1, device=device)
        before = everything(device)
        call()
        assert everything(device) == before


@on_each_device
def test_a_hosts_own_choices_do_not_reach_the_model_and_come_back(device, unusual_host):
    before = switches()
    with tuned(device, threads=2):
        assert torch.get_float32_matmul_precision() == "highest" and not cuda.matmul.allow_tf32
        assert mkldnn.matmul.fp32_precision == "ieee"
        assert device == CPU or not (cudnn.benchmark or cudnn.allow_tf32)
    assert switches() == before


def test_an_inner_tuning_ends_without_ending_the_outer_one():
    with tuned(CPU, threads=1):
        during = switches()
        with tuned(CPU):
            pass
        assert switches() == during and during["denormals"] and not during["torch checks"]
    assert not denormals_lost()


def test_no_worker_thread_goes_on_flushing_denormals():
    with thread_count(4):
        with tuned(CPU):
            # A smaller team and then a larger one make OpenMP start workers in here.
            with thread_count(2):
                denormals_lost()
            assert denormals_lost()
        assert not denormals_lost()


def test_two_threads_that_overlap_leave_the_switches_as_they_were():
    before, inside, done = switches(), threading.Event(), threading.Event()

    def outlast():
        with tuned(CPU):
            inside.set()
            done.wait()

    other = threading.Thread(target=outlast)
    with tuned(CPU):
        other.start()
        inside.wait()
    still_tuned = not switches()["torch checks"]
    done.set()
    other.join()
    assert still_tuned and switches() == before


@pytest.mark.parametrize("owned", [False, True])
def test_malloc_is_tuned_only_for_a_program_that_owns_the_process(owned, monkeypatch):
    asked = []
    monkeypatch.setattr(process, "_owned", False)
    monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", "2.36"))
    libc = type("Libc", (), {"mallopt": lambda *option: asked.append(option)})
    monkeypatch.setattr(ctypes, "CDLL", lambda _: libc)
    if owned:
        process.own_process()
    with tuned(CPU):
        assert bool(asked) == owned


def test_a_hosts_signal_handler_stays_in_charge_during_training():
    class Signalling(Observer):
        def progressed(self, entry):
            signal.raise_signal(signal.SIGTERM)

    heard = []
    usual = signal.signal(signal.SIGTERM, lambda number, _: heard.append(number))
    try:
        train("source_only", Request("moons"), {"steps": 2}, save=False, observer=Signalling())
    finally:
        signal.signal(signal.SIGTERM, usual)
    assert heard == [signal.SIGTERM] * 2
