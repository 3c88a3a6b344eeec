"""JPEG as cameras send it: OpenCV's pixels for a whole file, and a refusal for any other."""

import array
import json
import re

import cv2
import numpy as np
import pytest
from image_to_tensor_client import to_numpy

from support import recordings
from support.jpegs import END, KINDS, PLAIN, decode, encode, small, without_tables
from support.offline import checked_tool, digest, tool
from support.rig import image, noise


def results(folder, files, tool=tool):
    """The hash of each file's pixels, or None where it is refused, and the log."""
    paths = [folder / f"{n}.jpg" for n in range(len(files))]
    for path, data in zip(paths, files, strict=True):
        path.write_bytes(data)
    result = tool("convert", *paths, "--output", folder / "out", "--hashes-only", *PLAIN)
    assert result.returncode in (0, 1), result.stderr
    lines = map(json.loads, (folder / "out/frames.jsonl").read_text().splitlines())
    hashes = {line["index"]: line["hash"] for line in lines}
    return [hashes.get(n) for n in range(len(files))], result.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_a_whole_file_is_decoded_as_opencv_does(tmp_path, kind):
    """Exactly, since users commit hashes of the result."""
    flat = [np.full((*size, 3), level, np.uint8) for size in [(64, 64), (48, 80), (9, 300)] for level in (0, 128)]
    files = [encode(rgb, kind) for rgb in [*recordings.photographs().values(), *flat, noise(33, 47)]]
    assert results(tmp_path, files)[0] == [digest(decode(it).tobytes()) for it in files]


@pytest.mark.parametrize("kind", KINDS)
def test_cameras_quirks_change_nothing(tmp_path, kind):
    whole = encode(small("coffee"), kind)
    files = [
        whole.replace(b"\xff\xdb", b"stray\xff\xdb", 1),
        whole[:-2],
        whole + bytes(5000),
        whole[:-2] + b"\x10\x80" * 2000,
        whole[:-2] + bytes(5000),
        whole[:-2] + bytes(500) + END,
        whole[:-2] + b"\x12\x34\x56" + END,
        whole + encode(small("rocket"), kind)[2000:],
    ]
    files += [without_tables(whole)] if kind in ("420", "422", "gray", "restarts") else []
    found, log = results(tmp_path, files)
    assert found == [digest(decode(whole).tobytes())] * len(files), log


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_is_cut_short_is_refused_whatever_follows(tmp_path, kind):
    whole, earlier = encode(small("coffee"), kind), encode(small("motorcycle"), kind)
    cuts = [*range(100, len(whole) - 10, len(whole) // 60), *(it.start() for it in re.finditer(b"\xff\xda", whole))]
    endings = [b"", END, bytes(100_000), bytes(100_000) + END]
    endings += [bytes(100_000) + b"\1", bytes(100_000) + earlier[-500:], b"\x80" * 100_000, b"\x10\x80" * 50_000]
    files = [whole, *(whole[:cut] + ending for cut in cuts for ending in endings)]
    # A driver that reuses its buffer leaves the end of an earlier frame there.
    files += [whole[:cut] + earlier[cut:] for cut in cuts if 1000 < cut < len(earlier) - 100]
    found, log = results(tmp_path, files, checked_tool)
    assert [n for n, it in enumerate(found) if it] == [0]
    assert "cut short" in log


@pytest.mark.parametrize("kind", ["420", "progressive"])
def test_any_damage_gives_a_tensor_or_an_error(tmp_path, kind):
    whole, rng, files = np.frombuffer(encode(noise(24, 17), kind), np.uint8), np.random.default_rng(0), []
    for _ in range(1500):
        damaged = whole.copy()
        damaged[rng.integers(2, whole.size, 2)] = rng.integers(0, 256), rng.integers(0, 5)
        files.append(damaged.tobytes())
    found, _ = results(tmp_path, files, checked_tool)
    assert 100 < found.count(None) < len(files) - 50


def test_a_jpeg_at_the_start_of_a_raw_frame_is_the_picture(ros):
    ros.start(*PLAIN)
    tensors, file = ros.collect(), encode(cv2.resize(small("coffee"), (640, 480)), "422")
    sent = file.replace(b"\xff\xdb", b"stray\xff\xdb", 1).ljust(640 * 480 * 2, b"\0")
    frame = image(noise(640, 480, 2), "yuv422", data=array.array("B", sent))
    np.testing.assert_array_equal(to_numpy(ros.ask(ros.connected_camera(tensors), frame, tensors))[0], decode(file))
