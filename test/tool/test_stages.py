"""Frames are decoded, hashed and written on several threads, which must not show in the results or the messages."""

import os
import re
import resource
import signal

import cv2
import numpy as np

from support import oracle, recordings
from support.bags import FRAMES, SMALL
from support.offline import contents, digest, records, tool
from support.rig import image, noise

BAD = image(noise(8, 8), height=80)


def test_slow_and_bad_frames_keep_their_places_on_any_number_of_cores(tmp_path):
    sizes = [(1500, 1000) if n % 10 == 3 else (16 + n, 16) for n in range(45)]
    pictures = [noise(*size, seed=n) for n, size in enumerate(sizes)]
    frames = [recordings.compressed(picture, ".png", "png", stamp=n) for n, picture in enumerate(pictures)]
    bad = [0, 13, 14, 44]
    for n in bad:
        frames[n].data = frames[n].data[: len(frames[n].data) // 2]
    bag, output = recordings.write_bag(tmp_path / "bag", {"/camera": frames}), tmp_path / "out"

    outcomes = []
    for cores in os.sched_getaffinity(0), [min(os.sched_getaffinity(0))]:
        pin = {"preexec_fn": lambda cores=cores: os.sched_setaffinity(0, cores)}
        result = tool("convert", bag, "-o", output, "--overwrite", "--previews", "-p", "backend:=cpu", *SMALL, **pin)
        outcomes.append((result.returncode, result.stdout, result.stderr, contents(output)))
    assert outcomes[0] == outcomes[1]
    assert [int(index) for index in re.findall(r"frame (\d+) .* is skipped", result.stderr)] == bad
    assert [line["index"] for line in records(output)] == [n for n in range(45) if n not in bad]
    for line in records(output):
        expected = oracle.letterbox(pictures[line["index"]][..., ::-1], 48, 32)[0]
        oracle.assert_same(np.load(output / f"{line['index']:06}.npy"), expected)
        assert (line["hash"], line["stamp"]["sec"]) == (digest(expected.tobytes()), line["index"])


def test_nothing_is_said_of_the_frames_after_a_failed_write(tmp_path):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    bag = recordings.write_bag(tmp_path / "bag", {"/camera": [BAD, *FRAMES[:3], BAD, *FRAMES]})
    result = tool("convert", bag, "-o", tmp_path / "out", *SMALL, preexec_fn=fill_disk)
    assert result.returncode == 2
    assert re.findall(r"frame (\d+) .* is skipped", result.stderr) == ["0"]
    assert re.findall(r"(\d+)\.npy was not written", result.stderr) == ["000001"]
    assert not list((tmp_path / "out").iterdir())


def test_many_small_tensors_need_few_open_files(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))

    cv2.imwrite(tmp_path / "a.png", noise(8, 8))
    arguments = *["a.png"] * 600, "-o", "out", "--previews", "-p", "backend:=cpu", *SMALL
    result = tool("convert", *arguments, cwd=tmp_path, preexec_fn=limit_files)
    assert result.returncode == 0, result.stderr
    assert len(list((tmp_path / "out").iterdir())) == 2 * 600 + 2
