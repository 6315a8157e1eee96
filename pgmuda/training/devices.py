"""Choosing a device, and setting it up for speed."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import pyro
import torch

from pgmuda.errors import PgmudaError
from pgmuda.graph.networks import is_image
from pgmuda.objective.spec import Spec
from pgmuda.runtime import Network

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
THREADED_FROM_WORK = 200_000_000
"""Rows in a batch, times weights."""
CAPTURE_FROM_STEPS = 100
COMPILE_FROM_STEPS = 30_000
"""Shorter runs would not win back the time that these take. Timing never decides, so a seed
always gives the same run."""


def choose_device(name: str | None = None) -> torch.device:
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(str(name))
    except RuntimeError:
        raise PgmudaError(f"`{name}` is not a device; use cpu, cuda or cuda:N") from None
    if device.type not in ("cpu", "cuda"):
        raise PgmudaError(f"pgmuda does not run on `{device.type}`; use cpu, cuda or cuda:N")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise PgmudaError(
            f"there is no device `{name}`: torch sees {torch.cuda.device_count()} CUDA device(s). "
            "Use --device cpu, or leave --device out to take the best one present."
        )
    return device


def wants_bf16(spec: Spec, device: torch.device) -> bool:
    """By default only for images: small networks lose more to casts than they gain."""
    if spec.settings.precision != "auto":
        return spec.settings.precision == "bf16"
    if not _has_images(spec):
        return False
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def wants_capture(spec: Spec, device: torch.device) -> bool:
    """On a CPU, convolutions take so long that the Python between them doesn't count."""
    if spec.settings.capture != "auto":
        return spec.settings.capture == "true"
    long_enough = spec.settings.steps >= CAPTURE_FROM_STEPS
    return long_enough and (device.type == "cuda" or not _has_images(spec))


def wants_compile(spec: Spec, device: torch.device) -> bool:
    """By default never on a CPU, where it needs a C++ compiler."""
    if spec.settings.compile != "auto":
        return spec.settings.compile == "true"
    return device.type == "cuda" and spec.settings.steps >= COMPILE_FROM_STEPS


def activation_budget(spec: Spec, device: torch.device) -> float:
    """Bytes for each call of a network."""
    if spec.settings.memory is not None:
        return spec.settings.memory * 1e9
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory / 4
    return Network.memory


def threads_for(spec: Spec, work: int) -> int | None:
    """One thread for a small model, unless OMP_NUM_THREADS says otherwise. None changes nothing.

    Its kernels are over in microseconds, so a second thread gains little, and on busy cores each
    of them would wait milliseconds for that thread.
    """
    small = work < THREADED_FROM_WORK and not _has_images(spec)
    return 1 if small and "OMP_NUM_THREADS" not in os.environ else None


def _has_images(spec: Spec) -> bool:
    return any(is_image(variable) for variable in spec.model.variables.values())


@contextmanager
def tuned(device: torch.device, threads: int | None = None) -> Iterator[None]:
    """No argument checks, which wait for the device, and no denormals, which stall a CPU."""
    if device.type == "cpu" and platform.libc_ver()[0] == "glibc":
        # glibc would hand every large activation back to the kernel, and fault it in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
    checked, benchmark = (
        torch.distributions.Distribution._validate_args,
        torch.backends.cudnn.benchmark,
    )
    usual_threads = torch.get_num_threads()
    try:
        with (
            pyro.validation_enabled(False),
            torch.cuda.device(device if device.type == "cuda" else -1),
        ):
            torch.set_flush_denormal(True)
            torch.backends.cudnn.benchmark = True
            if threads:
                torch.set_num_threads(threads)
            yield
    finally:
        if threads:
            torch.set_num_threads(usual_threads)
        torch.set_flush_denormal(False)
        torch.backends.cudnn.benchmark = benchmark
        torch.distributions.Distribution.set_default_validate_args(checked)
