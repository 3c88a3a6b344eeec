"""Compares the pictures that src/tests/upstream.rs left in a folder with OpenCV's and Pillow's."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import PIL

from support import oracle


def expected(case, data):
    pixels = oracle.to_rgb(data, case["width"], case["step"], case["encoding"])
    if case["input_range"]:
        low, high = case["input_range"]
        pixels = oracle.saturated((pixels - low) * 255 / (high - low))
    pixels = oracle.saturated(pixels * case["white_balance"])
    if info := case["camera_info"]:
        pixels = oracle.rectify(pixels, SimpleNamespace(**info | {"roi": SimpleNamespace(**info["roi"])}))
    if case["crop"]:
        x, y, width, height = case["crop"]
        pixels = pixels[y : y + height, x : x + width]
    pixels = np.rot90(pixels, -case["rotate"] // 90)
    pixels = {"none": pixels, "horizontal": pixels[:, ::-1], "vertical": pixels[::-1]}[case["flip"]]
    pixels = np.ascontiguousarray(pixels)
    if case["gray"]:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return np.atleast_3d(oracle.resize(pixels, tuple(case["size"]), case["interpolation"]))


def main(folder):
    cases = list(enumerate(json.loads((folder / "cases.json").read_text())))
    if int(PIL.__version__.split(".")[0]) < 13:
        print(f"SKIPPED Pillow's filters: version {PIL.__version__} orders its passes differently from 13")
        cases = [(n, case) for n, case in cases if not case["interpolation"].startswith("pillow")]
    for n, case in cases:
        found = np.fromfile(folder / f"{n}.resized", np.uint8).reshape(*case["size"][::-1], 3)
        data, is_cubic = (folder / f"{n}.frame").read_bytes(), case["interpolation"] == "cubic"
        cv2.ipp.setUseIPP(True)
        assert np.abs(found - expected(case, data).astype(int)).max() <= is_cubic, case
        if is_cubic:
            # Without Intel's library, only what is left of a row after its last whole vector may differ.
            cv2.ipp.setUseIPP(False)
            differs = (found[..., : 1 if case["gray"] else 3] != expected(case, data)).reshape(len(found), -1)
            assert not differs[:, : differs.shape[1] // 8 * 8].any(), case
    print(f"{len(cases)} cases equal OpenCV {cv2.__version__} and Pillow {PIL.__version__}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
