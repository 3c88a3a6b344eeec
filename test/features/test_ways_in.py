"""One bag and one parameter file give the same bytes through every way in."""

from pathlib import Path

import numpy as np
import pytest
from image_to_tensor import Engine, Recipe

from support import containers, cpp_api, recordings
from support.offline import digest, records, tool
from support.rig import noise, preset, seconds


@pytest.fixture(params=[("yolox", "raw"), ("detr", "raw"), ("ultralytics", "compressed")], ids="-".join)
def job(request, tmp_path):
    """The parameter file, the bag, its messages, and the hashes that `convert` gives on the CPU."""
    name, transport = request.param
    frames = recordings.photograph_frames()
    if transport == "compressed":
        frames = [recordings.compressed(noise(321, 200), f".{it}", it, n + 1) for n, it in enumerate(["jpeg", "png"])]
    bag, file = recordings.write_bag(tmp_path / "bag", {"/camera": frames}), Path(preset(name)[1])
    return file, bag, frames, offline(file, bag, "cpu")


def offline(file, bag, backend):
    output = bag.with_name(backend)
    options = "--params-file", file, "-p", f"backend:={backend}", "--hashes-only", "--overwrite"
    assert tool("convert", bag, "--output", output, *options).returncode == 0
    return [it["hash"] for it in records(output)]


def test_convert_cpp_and_python(job, backend, tmp_path):
    file, bag, frames, expected = job
    assert offline(file, bag, backend) == expected and len(expected) == len(frames)
    memory = "stream" if backend == "cuda" else "host"
    assert [digest(cpp_api.convert(tmp_path, [it], backend, memory, file)[1]) for it in frames] == expected
    engine, recipe = Engine(backend=backend), Recipe.load(file)
    assert [digest(np.ascontiguousarray(engine.convert(recipe, it).numpy()).tobytes()) for it in frames] == expected


@pytest.mark.parametrize("host", containers.HOSTS)
def test_the_node_and_the_component(ros, job, host):
    file, bag, _, expected = job
    containers.start_node(ros, host, "--params-file", file)
    live = ros.collect(keep=lambda tensor: (seconds(tensor), digest(tensor.data)))
    player = ros.replay(bag)
    ros.wait_for(lambda: player.status is not None and len(live) >= len(expected))
    assert player.status == 0, player.log
    assert [it for _, it in live] == expected
