import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pgmuda.training.trainer import Trainer

ALTERNATE = ("--set", "alternate=[networks(3), priors(2)]")
AVERAGE = ("--set", "average=0.9")


def weights(run):
    return Path(run, "weights.safetensors").read_bytes()


@pytest.fixture
def interrupt(train):
    """Trains into `broken`, with Ctrl-C during the given step."""

    def interrupt(at, *more):
        step = Trainer.step

        def stepping(trainer):
            if trainer.done == at - 1:
                signal.raise_signal(signal.SIGINT)
            return step(trainer)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Trainer, "step", stepping)
            code, _, err = train("--out", "broken", *more)
        assert code == 130 and "--out broken --resume" in err

    return interrupt


@pytest.mark.parametrize("settings", [(), ALTERNATE, AVERAGE, ("--set", "optimizer=sgd(lr=1e-4)")])
def test_ctrl_c_then_resume_gives_the_same_weights(train, interrupt, settings):
    train("--out", "whole", *settings)
    interrupt(4, *settings)
    interrupt(8, "--resume", *settings)
    assert train("--resume", *settings)[0] == 0
    assert weights("broken") == weights("whole")
    assert Path("broken/history.csv").read_text() == Path("whole/history.csv").read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_kill_while_saving_then_resume_gives_the_same_weights(train, command):
    script = """
import os, signal, sys
from pathlib import Path
from pgmuda.cli.main import main
from pgmuda.training import loop

def sync(_, left=iter(range(7))):
    if Path("broken/.checkpoint.safetensors.partial").exists() and next(left, None) is None:
        os.kill(os.getpid(), signal.SIGKILL)

loop.CHECKPOINT_SECONDS, os.fsync = 0, sync
main(sys.argv[1:])
"""
    settings = (*ALTERNATE, *AVERAGE)
    arguments = [sys.executable, "-c", script, *command("--out", "broken", *settings)]
    assert subprocess.run(arguments, capture_output=True).returncode == -signal.SIGKILL
    assert Path("broken/checkpoint.safetensors").exists()
    assert train("--out", "broken", "--resume", *settings)[0] == 0
    train("--out", "whole", *settings)
    assert weights("broken") == weights("whole")
    assert sorted(os.listdir("broken")) == sorted(os.listdir("whole"))  # noqa: PTH208


def test_a_full_disk_loses_nothing(train, interrupt):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    interrupt(5)
    saved = Path("broken/checkpoint.safetensors").read_bytes()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", full)
        code, _, err = train("--out", "broken", "--resume")
    assert code == 1 and "No space left" in err and "--resume" in err
    assert Path("broken/checkpoint.safetensors").read_bytes() == saved
    train("--out", "broken", "--resume")
    train("--out", "whole")
    assert weights("broken") == weights("whole")


def test_a_truncated_checkpoint_is_named_and_kept(train, interrupt):
    interrupt(5)
    checkpoint = Path("broken/checkpoint.safetensors")
    os.truncate(checkpoint, size := checkpoint.stat().st_size - 40)
    code, _, err = train("--out", "broken", "--resume")
    assert code == 1 and "checkpoint.safetensors is missing or damaged" in err
    assert checkpoint.stat().st_size == size
    checkpoint.unlink()
    assert train("--out", "broken", "--resume")[0] == 0


def test_only_the_same_command_resumes(train, interrupt, cli, visits):
    interrupt(5)
    assert "did not finish" in cli("evaluate", "broken")[2]
    assert "another spec or settings" in train("--resume", "--steps", 20)[2]
    visits[1:].to_csv("visits.csv", index=False)
    assert "another data" in train("--resume")[2]
