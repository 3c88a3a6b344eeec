"""What reading a bag costs in memory and in temporary files."""

import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from support import recordings
from support.bags import FRAMES, SMALL, convert
from support.offline import records
from support.rig import image, noise


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("order", ["forwards", "backwards"])
def test_memory_does_not_grow_with_the_bag(tmp_path, storage, order, request):
    frame, peaks = image(noise(1920, 1080)), []
    for count in 5, round(request.config.getoption("bag_gigabytes") * 1e9 / len(frame.data)):
        times = sorted(range(count), reverse=order == "backwards")
        bag = recordings.write_bag(tmp_path / "bag", {"/camera": [frame] * count}, storage, times=times)
        command = ["image_to_tensor", "convert", bag, "-o", tmp_path / "out", "--hashes-only", "--overwrite", *SMALL]
        with subprocess.Popen(command) as process:
            peak = 0
            while process.poll() is None:
                found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                peak = int(found[1]) / 1000 if found else peak
                time.sleep(0.001)
        assert len(records(tmp_path / "out")) == count
        shutil.rmtree(bag)
        peaks.append(peak)
        print(f"{count * len(frame.data) / 1e9:.2f} GB of {storage}, {order}: {peak:.0f} MB")
    assert peaks[1] < peaks[0] + 20


@pytest.mark.parametrize("compression", [None, "storage", "file"])
def test_an_ordered_mcap_needs_no_tmpdir(tmp_path, monkeypatch, compression):
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": FRAMES}, "mcap", compression)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    convert(tmp_path, bag)


def open_files(process):
    paths = []
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            paths.append((os.readlink(link), link.stat().st_size))
    return paths


@pytest.mark.parametrize("command", ["convert", "check"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing_in_tmpdir(tmp_path, command, ending):
    # The warnings about these frames fill the pipe, which holds the run in the middle of the bag.
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": [image(noise(2, 2), height=9)] * 2000}, "sqlite3", "file")
    (scratch := tmp_path / "tmp").mkdir()
    (tmp_path / "frames.jsonl").touch()
    results = {"convert": ["--output", tmp_path / "out"], "check": ["--expect", tmp_path / "frames.jsonl"]}[command]
    environment = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(["image_to_tensor", command, bag, *results], stderr=subprocess.PIPE, env=environment) as run:
        assert any(b"is skipped" in line for line in run.stderr)
        assert any(path.startswith(str(scratch)) and size > 0 for path, size in open_files(run))
        run.send_signal(ending)
        assert run.wait() == -ending
    assert not list(scratch.iterdir())
