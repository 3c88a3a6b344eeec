"""Where frames and tensors lie, and which peers run there."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from . import agreement, opencv_peer
from .calls import Calls, noise
from .row import Array, Row
from .timing import Contender, quickest


class Cpu:
    """One thread for everyone."""

    backend, threads = "cpu", 1

    def __init__(self) -> None:
        cv2.setNumThreads(1)

    def __str__(self) -> str:
        return f"OpenCV {cv2.__version__}, NumPy {np.__version__}"

    def pool(self, row: Row) -> Any:
        return noise(row.sample_type, row.largest_sample)

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return np.empty(shape, dtype)

    def to_host(self, tensor: Any) -> Array:
        return np.asarray(tensor)

    def levels(self, contender: Contender, calls: Calls) -> Array:
        calls.rewind()
        return agreement.levels(calls.row, self.to_host(contender.result()))

    def peers(self, calls: Calls, shape: tuple[int, ...], expected: Array, budget: float) -> list[Contender]:
        """The one that we are judged by, and then those that are only shown. Each has been checked."""
        row, tensor = calls.row, self.empty(shape, calls.row["dtype"])
        cv2.ipp.setUseIPP(True)
        peer = with_ipp(opencv_peer.contender(row, calls, tensor, budget), True)
        peers, without_ipp = [peer], with_ipp(replace(peer, name=f"{peer.name} without IPP"), False)
        found = self.levels(peer, calls)
        if abs(found - expected).max() > 0.5:
            found_without_ipp = self.levels(without_ipp, calls)
            if (abs(found_without_ipp - expected) > 0.5).sum() < (abs(found - expected) > 0.5).sum() / 2:
                peers, found = [without_ipp, replace(peer, name="with IPP")], found_without_ipp
        agreement.check(row, peers[0].name, found, expected)
        if row.sample_type == np.uint16 and row["interpolation"] in ("linear", "cubic", "area") and row["width"]:
            cv2.ipp.setUseIPP(True)
            tensor = np.zeros_like(tensor)
            rounding = with_ipp(opencv_peer.contender(row, calls, tensor, budget, keeps_16_bits=True), True)
            agreement.check(row, "OpenCV in 16 bits", self.levels(rounding, calls), expected)
            peers.append(replace(rounding, name="in 16 bits"))
        return peers


def with_ipp(contender: Contender, is_on: bool) -> Contender:
    return replace(contender, enter=lambda: cv2.ipp.setUseIPP(is_on))


class Gpu(Cpu):
    """PyTorch holds the memory. With its device "cpu", this rehearses the GPU's rows on a machine without one."""

    def __init__(self, device: str) -> None:
        import torch

        self._torch, self._device = torch, torch.device(device)
        self._pools: dict[object, Any] = {}
        self.backend, self.threads = device, 0
        # As many as we have to feed the GPU.
        cv2.setNumThreads(4)
        torch.set_grad_enabled(False)

    def __str__(self) -> str:
        return f"{super().__str__()}, PyTorch {self._torch.__version__} on {self._device}"

    def pool(self, row: Row) -> Any:
        key = row.sample_type, row.largest_sample, row.memory
        if key not in self._pools:
            samples = super().pool(row)
            if row.memory == "gpu":
                samples = self._torch.from_numpy(samples).to(self._device)
            elif row.memory == "pinned" and self._device.type == "cuda":
                samples = self._torch.from_numpy(samples.view(np.uint8)).pin_memory().numpy().view(samples.dtype)
            self._pools[key] = samples
        return self._pools[key]

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return self._torch.empty(shape, dtype=getattr(self._torch, dtype), device=self._device)

    def to_host(self, tensor: Any) -> Array:
        return np.asarray(tensor.cpu() if isinstance(tensor, self._torch.Tensor) else tensor)

    def peers(self, calls: Calls, shape: tuple[int, ...], expected: Array, budget: float) -> list[Contender]:
        from . import pytorch_peer

        row = calls.row
        candidates = pytorch_peer.candidates(row, calls, self.empty(shape, row["dtype"]), budget)
        for candidate in candidates:
            # PyTorch's area filter takes each pixel whole, where OpenCV's weighs those at the edge.
            has_our_filter = row["interpolation"] != "area"
            agreement.check(row, candidate.name, self.levels(candidate, calls), expected, has_our_filter)
        return [quickest(candidates, budget)]
