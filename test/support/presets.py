"""Compares the tool's tensors with those of a preset's original."""

import numpy as np

from support import recordings
from support.offline import tool
from support.rig import image, noise


def pictures(count=12):
    """Real photographs, and noise of random sizes."""
    sizes = [(1920, 1080), (1241, 376), (1280, 720), (848, 480)]
    for width, height in np.random.default_rng(0).integers(2, 1400, (count, 2)).tolist():
        # No picture is much more than eight times as long as it is wide.
        shortest = max(width, height) // 8
        sizes.append((max(width, shortest), max(height, shortest)))
    return [*recordings.photographs().values(), *(noise(*size) for size in sizes)]


def tensors(folder, frames, *settings):
    bag = recordings.write_bag(folder / "bag", {"/camera": frames})
    result = tool("convert", bag, "--output", folder / "out", *settings)
    assert result.returncode == 0, result.stderr
    for n in range(len(frames)):
        file = folder / "out" / f"{n:06}.npy"
        yield np.load(file)
        file.unlink()


def assert_equal_to(original, folder, *settings, tolerance=1e-6, count=12):
    """A difference of one 8-bit level is thousands of times the tolerance."""
    rgbs = pictures(count)
    frames = [image(rgb[..., ::-1], "bgr8") for rgb in rgbs]
    for rgb, found in zip(rgbs, tensors(folder, frames, *settings), strict=True):
        expected = np.asarray(original(rgb))
        assert found.shape == expected.shape
        assert np.abs(found.astype(np.float64) - expected).max() <= tolerance, rgb.shape
