"""The rows that convert frames in memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from image_to_tensor import Engine, Recipe

from . import agreement, lens, runners
from .agreement import AnotherJob
from .calls import Calls
from .machine import Cpu
from .row import Array, Row
from .timing import Contender, Match


class Converting:
    def __init__(self, machine: Cpu, ways: list[str], scratch: Path) -> None:
        self._machine, self._ways, self._scratch = machine, ways, scratch
        backend: Any = machine.backend
        self.engine = Engine(backend, threads=machine.threads)

    def _through_wheel(self, calls: Calls) -> tuple[Contender, Array]:
        """With its tensor of the first call."""
        row, convert = calls.row, self.engine.convert
        recipe, encoding, out = Recipe(**lens.settings(row, self._scratch)), row.encoding, None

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

    def _through_runner(self, way: str, calls: Calls, expected: Array, stack: ExitStack) -> Contender:
        machine, row = self._machine, calls.row
        settings = lens.settings(row, self._scratch) | {"backend": machine.backend, "threads": machine.threads}
        out = machine.empty(expected.shape, row["dtype"])
        contender = stack.enter_context(runners.contender(way, settings, calls, out, self._scratch))
        calls.rewind()
        contender.result()
        if machine.to_host(out).tobytes() != expected.tobytes():
            raise AnotherJob(f"the tensor through {way} is not the wheel's")
        return contender

    @contextmanager
    def match(self, row: Row, budget: float) -> Iterator[Match]:
        calls = Calls(row, self._machine.pool(row))
        wheel, tensor = self._through_wheel(calls)
        peer, *shown = self._machine.peers(calls, tensor.shape, agreement.levels(row, tensor), budget)
        with ExitStack() as stack:
            # Only the wheel takes arrays with their channels first.
            compiled = [way for way in self._ways if way in runners.WAYS and not row.is_channels_first]
            ours = [self._through_runner(way, calls, tensor, stack) for way in compiled]
            yield Match([wheel, *ours] if "python" in self._ways else ours, peer, shown)
