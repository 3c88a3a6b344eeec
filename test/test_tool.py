"""The offline tool's limits, and `doctor`."""

import functools
import hashlib
import json
import resource
import subprocess
from pathlib import Path

import cv2
import recordings
from rig import image, noise


def tool(*arguments, executable="image_to_tensor", **options):
    return subprocess.run([executable, *map(str, arguments)], capture_output=True, text=True, **options)


@functools.cache
def _checked_executable():
    command = "cargo build --locked --profile checked --no-default-features --features tool --bin image_to_tensor"
    words = *command.split(), "--message-format", "json-render-diagnostics"
    lines = subprocess.check_output(words, cwd=Path(__file__).parents[1], text=True).splitlines()
    return next(filter(None, (json.loads(line).get("executable") for line in lines)))


def checked_tool(*arguments, **options):
    """The tool with overflow checks and debug assertions, for damaged files."""
    result = tool(*arguments, executable=_checked_executable(), **options)
    assert "panicked" not in result.stderr, result.stderr
    return result


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def test_input_past_the_limits_is_refused_under_a_memory_cap(tmp_path):
    jpeg = bytearray(cv2.imencode(".jpg", noise(8, 8))[1])
    size = jpeg.index(b"\xff\xc0") + 5
    jpeg[size : size + 4] = (60_000).to_bytes(2, "big") * 2
    (tmp_path / "huge.jpg").write_bytes(jpeg)
    cv2.imwrite(tmp_path / "thin.png", noise(16_384, 1))
    (tmp_path / "long.yaml").write_text("#" * (2 << 20))
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": [image(noise(8, 8), width=2**32 - 1, height=2**32 - 1)]})
    cases = [
        ([tmp_path / "huge.jpg"], "16384 pixels a side"),
        ([bag], "16384 pixels a side"),
        ([tmp_path / "thin.png", "--preset", "torchvision", "-p", "center_crop:=false"], "1 GiB"),
        ([bag, "-p", "width:=16384", "-p", "height:=16384"], "1 GiB"),
        ([bag, "--params-file", tmp_path / "long.yaml"], "1 MiB"),
        ([bag, "--params-file", "/dev/zero"], "1 MiB"),
    ]
    cap = lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))  # noqa: E731
    for n, (arguments, limit) in enumerate(cases):
        result = tool("convert", *arguments, "-p", "backend:=cpu", "--output", tmp_path / str(n), preexec_fn=cap)
        assert result.returncode in (1, 2)
        assert limit in result.stderr, result.stderr


def test_doctor_reports_every_part(backend):
    result = tool("doctor", "-p", f"backend:={backend}")
    assert result.returncode == 0
    assert all(part in result.stdout for part in ["driver", "GPU", "middleware", "shared memory", f"{backend} ("])
    assert tool("doctor", "-p", "backend:=cuda", "-p", "gpu:=200").returncode == 1
    refused = tool("doctor", "-p", "backend:=cpu", "-p", "jpeg_decoder:=nvjpeg")
    assert refused.returncode == 1 and "`jpeg_decoder` is nvjpeg" in refused.stdout
