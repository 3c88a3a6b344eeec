"""Our tiles against SAHI's own slices."""

import random

import numpy as np
from image_to_tensor import Engine, Recipe
from sahi.slicing import get_slice_bboxes


def test_the_tiles_are_sahis_slices():
    rng, engine = random.Random(0), Engine(backend="cpu")
    cases = [(3840, 2160, 640, 640, 0.2), (640, 640, 640, 640, 0.2), (1000, 700, 100, 100, 0.29)]
    for _ in range(300):
        overlap = rng.choice([0, 0.1, 0.2, 0.25, 0.5, rng.random() * 0.6])
        cases.append((rng.randint(1, 900), rng.randint(1, 900), rng.randint(150, 700), rng.randint(150, 700), overlap))
    for width, height, across, down, overlap in cases:
        recipe = Recipe(tile_size=[across, down], tile_overlap=overlap, resize_mode="stretch", width=1, height=1)
        tensor = engine.convert(recipe, np.zeros((height, width), np.uint8))
        ratios = {"overlap_width_ratio": overlap, "overlap_height_ratio": overlap}
        expected = get_slice_bboxes(height, width, slice_height=down, slice_width=across, **ratios)
        assert tensor.boxes_to_source([[0, 0, 1, 1]] * tensor.shape[0]).tolist() == expected
