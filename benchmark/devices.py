"""Where a run computes, and how much memory it takes there."""

import re
import threading
from typing import Self

import psutil
import torch

from benchmark.datasets.errors import UserError, unknown

MEGABYTE = 1 << 20


def devices_for(name: str) -> list[torch.device]:
    """The devices that `--device` stands for: `auto` and `cuda` mean every GPU present."""
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    if name == "cpu" or (name == "auto" and not gpus):
        return [torch.device("cpu")]
    if not re.fullmatch(r"auto|cuda(:\d+)?", name):
        raise unknown("device", name, ["auto", "cpu", "cuda", *map(str, gpus)])
    chosen = [gpu for gpu in gpus if name in ("auto", "cuda", str(gpu))]
    if not chosen:
        raise UserError(f"The device {name!r} is not available: torch sees {len(gpus)} GPUs. Use --device auto or cpu.")
    return chosen


class PeakMemory:
    """The process's highest resident memory while the block runs, sampled, and torch's exact peak on a GPU."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._process, self._peak = device, psutil.Process(), 0
        self._ended = threading.Event()
        self._sampler = threading.Thread(target=self._sample_until_ended, daemon=True)

    def __enter__(self) -> Self:
        if self._device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(self._device)
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._sampler.join()

    def metrics(self) -> dict[str, float]:
        metrics = {"peak_memory_mb": max(self._peak, self._process.memory_info().rss) / MEGABYTE}
        if self._device.type == "cuda":
            metrics["peak_gpu_memory_mb"] = torch.cuda.max_memory_allocated(self._device) / MEGABYTE
        return metrics

    def _sample_until_ended(self) -> None:
        while not self._ended.wait(0.05):
            self._peak = max(self._peak, self._process.memory_info().rss)
