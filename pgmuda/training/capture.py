"""A training step as one CUDA graph."""

from collections.abc import Callable

import torch
from torch import Tensor

WARMUP_STEPS = 3


class Captured:
    """Runs `step` eagerly a few times, then replays it. Each replay overwrites its result."""

    def __init__(self, step: Callable[[], Tensor], tell: Callable[[str], None]) -> None:
        self.step, self.tell = step, tell
        self.calls = 0
        self.graph: torch.cuda.CUDAGraph | None = None
        self.side = torch.cuda.Stream()

    def __call__(self) -> Tensor:
        self.calls += 1
        if self.calls <= WARMUP_STEPS:
            return self._warm_up()
        if self.calls == WARMUP_STEPS + 1:
            self._capture()
        if self.graph is None:
            return self.step()
        self.graph.replay()
        return self.result

    def _warm_up(self) -> Tensor:
        self.side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.side):
            result = self.step()
        torch.cuda.current_stream().wait_stream(self.side)
        return result

    def _capture(self) -> None:
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(graph, stream=self.side):
                self.result = self.step()
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            self.tell(f"The step cannot be captured as a CUDA graph, so it runs slower: {reason}")
        else:
            self.graph = graph
