"""Times rows that are drawn from a seed against the plain OpenCV, Pillow or PyTorch way, and prints the worst first."""

from __future__ import annotations

import argparse
import dataclasses
import hashlib
import json
import random
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from . import draw, pictures, report, runners, to_source
from .converting import Converting
from .machine import Cpu, Gpu
from .report import Result
from .row import Row
from .timing import Match, in_rounds

CONVERTING_WAYS = "python", *runners.WAYS
WAYS = *CONVERTING_WAYS, "tool", "to_source", "pictures"
# The numbers of the first rows of each other kind.
FIRST_PICTURE_ROW, FIRST_TOOL_ROW, FIRST_TO_SOURCE_ROW, FIRST_FIXED_ROW = 6000, 7000, 8000, 9000


class Job(NamedTuple):
    number: int
    row: Row | to_source.Row | pictures.Row
    match: Callable[[Any, float], AbstractContextManager[Match]]

    def is_among(self, only: list[str] | None) -> bool:
        return not only or any(int(it) == self.number if it.isdigit() else it in self.row.name for it in only)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benches.sweep", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=random.randrange(1_000_000), help="a new one by default")
    add("--rows", type=int, default=100, help="100 by default; to_source gets a fifth, tool and pictures a twentieth")
    add("--only", nargs="+", metavar="ROW", help="rows by their number, or by a part of their name")
    add("--ways", nargs="+", choices=[*WAYS, "all"], default=["python"], help="from tool on, for the CPU")
    add("--device", choices=["cpu", "gpu", "rehearsal"], default="cpu", help="a rehearsal is the GPU's code on the CPU")
    add("--rounds", type=int, default=3, help="at least 3")
    add("--budget", type=float, default=15, metavar="MS", help="for each measurement, %(default)s by default")
    add("--json", type=Path, metavar="FILE", help="also appends a line of JSON for each result")
    add("--hashes", action="store_true", help="prints a hash of each row's tensor from the wheel, and times nothing")
    arguments = parser.parse_args()
    if arguments.rounds < 3:
        parser.error("a ratio needs at least 3 rounds")
    arguments.ways = ["python"] if arguments.hashes else list(WAYS) if "all" in arguments.ways else arguments.ways
    return arguments


def jobs(arguments: argparse.Namespace, converting: Converting) -> Iterator[Job]:
    seed, count, ways, is_for_gpu = arguments.seed, arguments.rows, arguments.ways, arguments.device != "cpu"
    if set(ways) & set(CONVERTING_WAYS):
        for number, row in enumerate(draw.FIXED_GPU_ROWS if is_for_gpu else [], FIRST_FIXED_ROW):
            yield Job(number, row, converting.match)
        for number, generator in draw.generators(seed, 0, count):
            yield Job(number, draw.draw_row(generator, is_for_gpu), converting.match)
    if "to_source" in ways and not is_for_gpu:
        for number, generator in draw.generators(seed, FIRST_TO_SOURCE_ROW, -(-count // 5)):
            yield Job(number, to_source.draw_row(generator), to_source.match)
    if "pictures" in ways and not is_for_gpu:
        for number, generator in draw.generators(seed, FIRST_PICTURE_ROW, -(-count // 20)):
            yield Job(number, pictures.draw_row(generator), pictures.match)
    if "tool" in ways and not is_for_gpu:
        from . import bags

        for number, generator in draw.generators(seed, FIRST_TOOL_ROW, -(-count // 20)):
            yield Job(number, bags.draw_row(generator), bags.match)


def measure(job: Job, arguments: argparse.Namespace) -> list[Result]:
    budget = arguments.budget / 1000
    with job.match(job.row, budget) as match:
        peer_us, *times = in_rounds([match.peer, *match.shown, *match.ours], arguments.rounds, budget)
    shown_us = {peer.name: times.pop(0) for peer in match.shown}
    return [
        Result(ours.name, job.number, job.row.name, match.peer.name, ours_us, peer_us, shown_us)
        for ours, ours_us in zip(match.ours, times, strict=True)
    ]


def append_json(path: Path, seed: int, results: list[Result]) -> None:
    with path.open("a") as file:
        for result in results:
            print(json.dumps({"seed": seed, **dataclasses.asdict(result), "lead": result.lead}), file=file)


def main(arguments: argparse.Namespace, scratch: Path) -> int:
    machine = Cpu() if arguments.device == "cpu" else Gpu("cuda" if arguments.device == "gpu" else "cpu")
    results: list[Result] = []
    failures: list[str] = []
    for way in set(arguments.ways) & set(runners.WAYS):
        try:
            runners.load(way, scratch)
        except Exception as error:
            failures.append(f"the way {way}: {error}")
            arguments.ways.remove(way)
    converting = Converting(machine, arguments.ways, scratch)
    print(f"Seed {arguments.seed}. {converting.engine}, against {machine}.", flush=True)
    for job in (job for job in jobs(arguments, converting) if job.is_among(arguments.only)):
        try:
            if arguments.hashes and isinstance(job.row, Row):
                print(hashlib.sha256(converting.tensor(job.row).data).hexdigest()[:16], job.number, job.row.name)
                continue
            results += (measured := measure(job, arguments))
            if arguments.json:
                append_json(arguments.json, arguments.seed, measured)
        except KeyboardInterrupt:
            failures.append(f"{job.number} {job.row.name}: interrupted")
            break
        except Exception as error:
            traceback.print_exc()
            failures.append(f"{job.number} {job.row.name}: {error!r}")
    if results or failures:
        report.show(results, failures)
    return 1 if failures else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(parse_arguments(), Path(folder)))
