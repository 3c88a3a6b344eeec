"""Holds the pixels beside each JPEG in a folder that src/tests/jpeg wrote to those of OpenCV's libjpeg-turbo."""

import sys
from pathlib import Path

import cv2

files = sorted(Path(sys.argv[1]).glob("*.jpg"))
assert files and "libjpeg-turbo" in cv2.getBuildInformation()
for file in files:
    pixels = cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
    rgb = pixels if pixels.ndim == 2 else pixels[..., ::-1]
    assert rgb.tobytes() == file.with_suffix(".rgb").read_bytes(), file.name
