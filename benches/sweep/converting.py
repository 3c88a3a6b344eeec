"""The rows that convert frames in memory."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from image_to_tensor import Engine, Recipe

from . import agreement, lens
from .calls import Calls
from .machine import Cpu
from .row import Array, Row
from .timing import Contender, Match


class Converting:
    def __init__(self, machine: Cpu, scratch: Path) -> None:
        self._machine, self._scratch = machine, scratch
        backend: Any = machine.backend
        self.engine = Engine(backend, threads=machine.threads)

    def _settings(self, row: Row) -> dict[str, Any]:
        if not row.is_rectified:
            return row.settings
        return row.settings | {"rectify": True, "camera_info_url": str(lens.write(row.size, self._scratch))}

    def _through_wheel(self, calls: Calls) -> tuple[Contender, Array]:
        """With its tensor of the first call."""
        row, convert = calls.row, self.engine.convert
        recipe, encoding, out = Recipe(**self._settings(row)), row.encoding, None

        def arguments(turn: int) -> tuple[Any, Array | None]:
            frames, boxes = calls(turn)
            return frames[0] if row.batch == 1 else frames, boxes

        def run(frames: Any, boxes: Array | None) -> Any:
            return convert(recipe, frames, encoding=encoding, boxes=boxes, out=out)

        contender = Contender("python", arguments, run)
        # The first call tells the shape.
        out = self._machine.empty(contender.result().shape, row["dtype"])
        calls.rewind()
        contender.result()
        return contender, self._machine.to_host(out)

    def tensor(self, row: Row) -> Array:
        return self._through_wheel(Calls(row, self._machine.pool(row)))[1]

    def match(self, row: Row, budget: float) -> Match:
        calls = Calls(row, self._machine.pool(row))
        wheel, tensor = self._through_wheel(calls)
        peer, *shown = self._machine.peers(calls, tensor.shape, agreement.levels(row, tensor), budget)
        return Match({"python": wheel}, peer, shown)
