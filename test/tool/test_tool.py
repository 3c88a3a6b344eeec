"""The offline tool's limits, and `doctor`."""

import cv2

from support import recordings
from support.offline import cap_memory, tool
from support.rig import image, noise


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
    for n, (arguments, limit) in enumerate(cases):
        result = tool("convert", *arguments, "-p", "backend:=cpu", "--output", tmp_path / str(n), preexec_fn=cap_memory)
        assert result.returncode in (1, 2)
        assert limit in result.stderr, result.stderr


def test_doctor_reports_every_part(backend):
    result = tool("doctor", "-p", f"backend:={backend}")
    assert result.returncode == 0
    assert all(part in result.stdout for part in ["driver", "GPU", "middleware", "shared memory", f"{backend} ("])
    assert tool("doctor", "-p", "backend:=cuda", "-p", "gpu:=200").returncode == 1
