"""Runs the CUDA tests, `vdat_plus` on the digit tasks and the GPU benchmark, and prints results.

The first two share the card while the benchmark's steps compile. Those are then timed alone.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from pgmuda.errors import PgmudaError
from pgmuda.training.devices import choose_device

ROOT = Path(__file__).parents[1]
SHARED_PART = 0.55
"""Of the time, how much the parts that share the card may take. The rest is kept for timing."""
TINY_DIGITS = ["--set", "width=1", "--set", "steps=2", "--set", "batch=4", "--jobs", "1"]


class Part:
    """A Python module that runs in the background, and writes to a file."""

    def __init__(self, title: str, folder: Path, module: str, *arguments: object) -> None:
        self.title, self.log = title, folder / f"{title}.log"
        with self.log.open("w") as file:
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-m", module, *map(str, arguments)],
                cwd=ROOT,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def stop(self) -> None:
        """Its own processes too, which would otherwise keep the card busy."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def report(self, deadline: float) -> bool:
        """Waits for it, prints what it has written, and says whether it succeeded."""
        try:
            status = self.process.wait(max(0, deadline - time.monotonic()))
            verdict = f"FAILED with status {status}" if status else "done"
        except subprocess.TimeoutExpired:
            self.stop()
            verdict = "FAILED: stopped when its time was up"
        output = self.log.read_text(errors="replace").strip()
        print(f"## {self.title}: {verdict}\n\n{output}\n", flush=True)
        return self.process.returncode == 0


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="try the commands, small, on the CPU")
    parser.add_argument("--seconds", type=float, default=560, help="the limit for all of it")
    options = parser.parse_args(arguments)
    began, tiny = time.monotonic(), options.tiny
    try:
        device = choose_device("cpu" if tiny else "cuda").type
    except PgmudaError as error:
        parser.error(f"{str(error).partition('. ')[0]}. Without a GPU, try `make gpu TINY=1`.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the parts are stopped too.
    with TemporaryDirectory() as name, ExitStack() as running:

        def start(title: str, *command: object) -> Part:
            part = Part(title, Path(name), *command)
            running.callback(part.stop)
            return part

        tests = ["-q", "--tb=short", "--show-capture=no", "-m", "cuda", "tests/training"]
        digits = ["vdat_plus", "--device", device, "--out", Path(name, "runs")]
        # Training stops early enough to print what it has.
        digits += ["--seconds", 0.85 * SHARED_PART * options.seconds]
        speed = ["gpu", *(["--quick", "--without-card"] if tiny else [])]
        shared = [
            start("CUDA tests", "pytest", *tests),
            start("Digits", "benchmarks.digits", *digits, *(TINY_DIGITS if tiny else [])),
            start("Compiling", "benchmarks.speed", *speed, "--prepare"),
        ]
        passed = [part.report(began + options.seconds * SHARED_PART) for part in shared]
        passed.append(start("Speed", "benchmarks.speed", *speed).report(began + options.seconds))
    print(f"All of it took {time.monotonic() - began:.0f} s.")
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
