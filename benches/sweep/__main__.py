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
from pathlib import Path

from . import draw, report
from .converting import Converting
from .machine import Cpu, Gpu
from .report import Result
from .timing import Match, in_rounds


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benches.sweep", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=random.randrange(1_000_000), help="a new one by default")
    add("--rows", type=int, default=100, help="how many to draw (default: %(default)s)")
    add("--only", nargs="+", metavar="ROW", help="rows by their number, or by a part of their name")
    add("--device", choices=["cpu", "gpu", "rehearsal"], default="cpu", help="a rehearsal is the GPU's code on the CPU")
    add("--rounds", type=int, default=3, help="at least 3")
    add("--budget", type=float, default=15, metavar="MS", help="for each measurement (default: %(default)s)")
    add("--json", type=argparse.FileType("w"), metavar="FILE", help="also writes a line of JSON for each result")
    add("--hashes", action="store_true", help="prints a hash of each row's tensor, and times nothing")
    arguments = parser.parse_args()
    if arguments.rounds < 3:
        parser.error("a ratio needs at least 3 rounds")
    return arguments


def is_chosen(number: int, name: str, only: list[str] | None) -> bool:
    return not only or any(int(it) == number if it.isdigit() else it in name for it in only)


def play(match: Match, number: int, name: str, rounds: int, budget: float) -> list[Result]:
    peer_us, *times = in_rounds([match.peer, *match.shown, *match.ours.values()], rounds, budget)
    shown_us = {peer.name: times.pop(0) for peer in match.shown}
    return [Result(way, number, name, match.peer.name, times.pop(0), peer_us, shown_us) for way in match.ours]


def main(arguments: argparse.Namespace, scratch: Path) -> int:
    is_for_gpu, budget = arguments.device != "cpu", arguments.budget / 1000
    machine = Gpu("cuda" if arguments.device == "gpu" else "cpu") if is_for_gpu else Cpu()
    converting = Converting(machine, scratch)
    print(f"Seed {arguments.seed}. {converting.engine}, against {machine}.", flush=True)
    rows = draw.FIXED_GPU_ROWS.copy() if is_for_gpu else []
    numbers = [*range(draw.FIRST_FIXED_NUMBER, draw.FIRST_FIXED_NUMBER + len(rows)), *range(arguments.rows)]
    rows += [draw.draw_row(draw.generator(arguments.seed, number), is_for_gpu) for number in range(arguments.rows)]
    results: list[Result] = []
    failures: list[str] = []
    for number, row in zip(numbers, rows, strict=True):
        if not is_chosen(number, row.name, arguments.only):
            continue
        try:
            if arguments.hashes:
                print(hashlib.sha256(converting.tensor(row).data).hexdigest()[:16], number, row.name)
                continue
            for result in play(converting.match(row, budget), number, row.name, arguments.rounds, budget):
                results.append(result)
                if arguments.json:
                    line = {"seed": arguments.seed, **dataclasses.asdict(result), "lead": result.lead}
                    print(json.dumps(line), file=arguments.json, flush=True)
        except KeyboardInterrupt:
            failures.append(f"{number} {row.name}: interrupted")
            break
        except Exception as error:
            traceback.print_exc()
            failures.append(f"{number} {row.name}: {error!r}")
    if results or failures:
        report.show(results, failures)
    return 1 if failures else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(parse_arguments(), Path(folder)))
