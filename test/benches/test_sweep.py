"""The sweep draws every kind of row, and its peers do our job. Nothing here depends on a time."""

import math
import re
from dataclasses import replace

import filters
import pytest
from image_to_tensor import Recipe

from sweep import agreement, draw, encodings
from sweep.calls import Calls
from sweep.converting import Converting
from sweep.machine import Cpu
from sweep.row import Row


def drawn(seed, count):
    return [draw.draw_row(generator) for _, generator in draw.generators(seed, 0, count)]


def choices(parameter):
    with pytest.raises(ValueError) as refusal:
        Recipe(**{parameter: "?"})
    return set(re.search(r"one of ([\w, ]+)", str(refusal.value))[1].split(", "))


def test_a_seed_decides_the_rows():
    assert drawn(1, 20) == drawn(1, 30)[:20] != drawn(2, 20)


def test_every_choice_is_drawn():
    rows = drawn(1, 500)
    # Depth and PyTorch's filters have other peers, and benchmarks of their own.
    colours = choices("input_encoding") - {"auto", "depth16", "depth32f"}
    assert {row.encoding for row in rows} == set(encodings.ALL) == colours
    assert {row["interpolation"] for row in rows} | set(filters.FILTERS) == choices("interpolation")
    for parameter in "resize_mode", "dtype", "layout", "color_order":
        assert {row[parameter] for row in rows} == choices(parameter)


def test_the_peers_do_our_job(tmp_path):
    converting = Converting(Cpu(), ["python"], tmp_path)
    rows = [row for row in drawn(1, 400) if math.prod(row.size) * row.batch < 100_000 and (row["width"] or 0) < 300]
    assert len(rows) > 30
    for row in rows:
        with converting.match(row, budget=0) as match:
            assert match.peer.result().shape == match.ours[0].result().shape


@pytest.mark.parametrize("change", [{"interpolation": "nearest"}, {"color_order": "bgr"}, {"placement": "center"}])
def test_a_peer_that_does_another_job_is_refused(change, tmp_path):
    machine, row = Cpu(), Row("rgb8", (120, 70), {"width": 64, "height": 64})
    tensor = Converting(machine, ["python"], tmp_path).tensor(replace(row, settings=row.settings | change))
    with pytest.raises(agreement.AnotherJob):
        machine.peers(Calls(row, machine.pool(row)), tensor.shape, agreement.levels(row, tensor), budget=0)
