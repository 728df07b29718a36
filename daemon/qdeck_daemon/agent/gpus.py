"""NVIDIA's GPUs, in the order of their bus addresses. Without the driver there are none."""

import ctypes
from contextlib import suppress
from typing import Any, NamedTuple

lazy import pynvml  # type: ignore[import-untyped]  # Large, and most nodes have no use for it.

from qdeck_daemon.agent.complaints import complain


class GpuUse(NamedTuple):
    busy: float  # From 0 to 1.
    memory: int
    by_process: dict[int, int]  # Memory.


class Gpus:
    """Every call may block while the driver is in trouble."""

    def __init__(self) -> None:
        self._cards: list[Any] = []
        self.models: list[str] = []
        try:
            ctypes.CDLL("libnvidia-ml.so.1")
        except OSError:
            return
        try:
            pynvml.nvmlInit()
            cards = list(map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount())))
            self._cards, self.models = cards, list(map(pynvml.nvmlDeviceGetName, cards))
        except pynvml.NVMLError as error:
            complain(f"No GPU is offered, because NVIDIA's library says: {error}.")

    def measure(self) -> list[GpuUse]:
        return [self._measure(card) for card in self._cards]

    def _measure(self, card: Any) -> GpuUse:
        """Not every model or mode answers every question."""
        busy, memory, by_process = 0.0, 0, {}
        with suppress(pynvml.NVMLError):
            busy = pynvml.nvmlDeviceGetUtilizationRates(card).gpu / 100
        with suppress(pynvml.NVMLError):
            memory = pynvml.nvmlDeviceGetMemoryInfo(card).used
        with suppress(pynvml.NVMLError):
            users = pynvml.nvmlDeviceGetComputeRunningProcesses(card)
            by_process = {user.pid: user.usedGpuMemory or 0 for user in users}
        return GpuUse(busy, memory, by_process)


def share_of(pids: set[int], cards: list[GpuUse]) -> tuple[float, int]:
    """These processes' busy GPUs and GPU memory. A card's time is divided among its users."""
    busy, memory = 0.0, 0
    for card in cards:
        if ours := pids & card.by_process.keys():
            busy += card.busy * len(ours) / len(card.by_process)
            memory += sum(card.by_process[pid] for pid in ours)
    return round(busy, 2), memory
