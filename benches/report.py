"""Prints the results of run.py as Markdown tables, and draws the chart. Usage: report.py RESULTS.jsonl [CHART.svg]"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

Result = dict[str, Any]

TITLES = {
    "to device": "Ordinary memory to a tensor on the GPU",
    "to host": "Ordinary memory, through the GPU, to the outgoing message's buffer",
    "pinned": "Pinned memory to a tensor on the GPU",
    "whole frames": "Rectifying and tiling to a tensor on the GPU",
    "jpeg": "JPEG to a tensor on the GPU",
    "jpeg through the wheel": "JPEG to a tensor on the GPU, through the wheel",
    "jpeg on the cpu": "JPEG to a 640x384 tensor on the CPU, one thread",
    "kernel": "GPU kernel alone",
    "cpu": "CPU, one thread",
    "filters on cpu": "PyTorch's filters on the CPU, one thread",
    "filters on cuda": "PyTorch's filters, from a frame on the GPU",
    "depth on cpu": "Depth, RGB-D and thermal frames on the CPU, one thread",
    "depth on cuda": "Depth, RGB-D and thermal frames to a tensor on the GPU",
    "video on cpu": "Video from a packet to a 640x640 tensor on the CPU, one thread",
    "video on cuda": "Video from a packet to a 640x640 tensor on the GPU",
    "rectifying": "Rectifying on the CPU, one thread",
    "ros": "Over ROS",
    "rig": "Rigs of compressed cameras",
    "scaling": "Ten times the work",
}
# On one thread, the CPU time is the latency.
WITHOUT_CPU_TIME = (
    "cpu",
    "filters on cpu",
    "filters on cuda",
    "depth on cpu",
    "jpeg on the cpu",
    "rectifying",
    "video on cpu",
)
CHARTED = "1920x1080 bgr8", "1936x1216 bgr8"


def number(microseconds: float) -> str:
    return f"{microseconds:.1f}" if microseconds < 100 else f"{microseconds:,.0f}"


def cell(result: Result | None) -> str:
    if not result:
        return "-"
    text = number(result["median_us"])
    if result.get("cpu_us") and result["path"] not in WITHOUT_CPU_TIME:
        text += f" [{number(result['cpu_us'])}]"
    if "memory_mb" in result:
        text += f", {result['memory_mb']:,.0f} MB"
    if "sent" in result:
        text += f", {result['arrived']} of {result['sent']}"
    return text


def best_of_each(times: list[float], rounds: int) -> list[float]:
    """A contender may be timed more than once in a round."""
    repeats = len(times) // rounds
    return [min(times[start : start + repeats]) for start in range(0, repeats * rounds, repeats)]


def lead(row: dict[str, Result]) -> str:
    """The best peer's figure over ours, with its range over the rounds.

    The quickest peer need not be the one that takes the least CPU time.
    """
    ours, peers = row["ours"], [it for name, it in row.items() if name != "floor" and not name.startswith("our")]

    def ratio(figure: str) -> str:
        return f"{min(peer[figure] for peer in peers) / ours[figure]:.2f}x"

    has_cpu_time = ours.get("cpu_us") and ours["path"] not in WITHOUT_CPU_TIME
    count = min(len(it["rounds_us"]) for it in (ours, *peers))
    rounds = zip(*(best_of_each(it["rounds_us"], count) for it in (ours, *peers)), strict=True)
    leads = [min(theirs) / own for own, *theirs in rounds]
    text = f"{ratio('median_us')} ({min(leads):.2f} to {max(leads):.2f})"
    return f"{text} [{ratio('cpu_us')}]" if has_cpu_time else text


def table(results: list[Result]) -> str:
    contenders = sorted(dict.fromkeys(it["contender"] for it in results), key=lambda name: name == "floor")
    has_lead = "ours" in contenders
    lines = [["Workload", *contenders, *["Lead"] * has_lead], ["---", *["--:"] * (len(contenders) + has_lead)]]
    for workload in dict.fromkeys(it["workload"] for it in results):
        row = {it["contender"]: it for it in results if it["workload"] == workload}
        lines.append([workload, *(cell(row.get(name)) for name in contenders), *([lead(row)] if has_lead else [])])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(results: list[Result]) -> str:
    """Bars of the medians, a panel for each path and headline workload."""
    shapes, top = [], 0
    for path in "to device", "cpu":
        timed = [it for it in results if it.get("path") == path and it["contender"] != "floor"]
        if not timed:
            continue
        panels = [
            sorted((it for it in timed if it["workload"] == name), key=lambda it: it["median_us"]) for name in CHARTED
        ]
        shapes.append(f'<text x="10" y="{top + 24}" font-weight="bold">{TITLES[path]}, in microseconds</text>')
        for left, name, panel in zip((10, 450), CHARTED, panels, strict=True):
            shapes.append(f'<text x="{left}" y="{top + 44}" fill="#555">{name} to 640x640</text>')
            for row, it in enumerate(panel):
                y, length = top + 52 + row * 20, 230 * it["median_us"] / panel[-1]["median_us"]
                colour = "#d9480f" if it["contender"] == "ours" else "#adb5bd"
                shapes.append(f'<text x="{left + 135}" y="{y + 12}" text-anchor="end">{it["contender"]}</text>')
                shapes.append(f'<rect x="{left + 142}" y="{y}" width="{length:.1f}" height="15" fill="{colour}"/>')
                shapes.append(f'<text x="{left + 147 + length:.1f}" y="{y + 12}">{number(it["median_us"])}</text>')
        top += 60 + 20 * len(panels[0])
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="890" height="{top}" font-family="sans-serif" font-size="12">'
    )
    return "\n".join([start, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])


def best_rounds(results: list[Result]) -> list[Result]:
    """Of each timing, the round with the lowest median: other work on the host only ever adds time."""
    rounds: dict[tuple[object, ...], list[Result]] = {}
    for result in results:
        rounds.setdefault(tuple(result.get(key) for key in ("path", "workload", "contender")), []).append(result)
    return [
        min(same, key=lambda it: it.get("median_us", 0))
        | arrivals(same)
        | {"rounds_us": [it.get("median_us") for it in same]}
        for same in rounds.values()
    ]


def arrivals(rounds: list[Result]) -> Result:
    """A frame that was lost in any round counts."""
    return {key: sum(it[key] for it in rounds) for key in ("arrived", "sent") if key in rounds[0]}


def main(results_file: str, chart_file: str | None = None) -> None:
    lines = [json.loads(line) for line in Path(results_file).read_text().splitlines()]
    for fact in dict.fromkeys(it["fact"] for it in lines if "fact" in it):
        print(f"- {fact}:", "; ".join(dict.fromkeys(it["value"] for it in lines if it.get("fact") == fact)))
    results = best_rounds([it for it in lines if "fact" not in it])
    for path, title in TITLES.items():
        if rows := [it for it in results if it.get("path") == path]:
            print(f"\n### {title}\n\n{table(rows)}")
    print("\nMean difference from our result, in levels, on smooth frames:")
    differences = [it for it in results if "mean_difference" in it]
    for contender in dict.fromkeys(it["contender"] for it in differences):
        print(
            f"- {contender}:",
            ", ".join(f"{it['mean_difference']:.2f}" for it in differences if it["contender"] == contender),
        )
    if chart_file:
        Path(chart_file).write_text(chart(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
