"""The rows that letterbox a Pillow image or a file's path, as a training data set does."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import cv2
import numpy as np
from image_to_tensor import Engine, Letterbox, Recipe
from PIL import Image

from . import draw
from .agreement import AnotherJob
from .row import Array, Size
from .timing import Contender, Match

WAY = "pictures"


@dataclass(frozen=True)
class Row:
    kind: str
    """Either "image", or a file's suffix."""
    frame: Size
    side: int

    @property
    def name(self) -> str:
        given = "PIL image" if self.kind == "image" else f"path of a {self.kind}"
        return "{0} {2}x{3} > {1}x{1}".format(given, self.side, *self.frame)


def draw_row(random: Random) -> Row:
    kind = draw.weighted(random, {"image": 2, ".jpg": 2, ".png": 1})
    return Row(kind, draw.frame_size(random, "rgb8"), random.choice([224, 320, 640]))


def by_opencv(picture: Any, it: Letterbox) -> Array:
    frame: Any = cv2.imread(picture) if isinstance(picture, str) else np.asarray(picture)
    resized = cv2.resize(frame, (it.content_width, it.content_height))
    right, bottom = it.tensor_width - it.content_width, it.tensor_height - it.content_height
    padded: Array = cv2.copyMakeBorder(resized, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=(114, 114, 114))
    return padded.transpose(2, 0, 1)[None].astype(np.float32, order="C")


@contextmanager
def match(row: Row, budget: float) -> Iterator[Match]:
    width, height = row.frame
    coarse = np.random.default_rng(0).integers(0, 256, (height // 8 + 1, width // 8 + 1, 3), np.uint8)
    picture: Any = Image.fromarray(cv2.resize(coarse, row.frame))
    # Each order is the one that the peer need not swap.
    color_order = "rgb" if row.kind == "image" else "bgr"
    recipe = Recipe(width=row.side, height=row.side, placement="top_left", color_order=color_order)
    engine = Engine("cpu")
    with tempfile.TemporaryDirectory() as folder:
        if row.kind != "image":
            path = str(Path(folder, "picture" + row.kind))
            picture.save(path)
            picture = path
        letterbox = engine.convert(recipe, picture).letterboxes[0]
        ours = Contender(WAY, lambda _: [recipe, picture], engine.convert)
        peer = Contender("OpenCV", lambda _: [picture, letterbox], by_opencv)
        if np.abs(peer.result() - ours.result().numpy()).mean() > 1:
            raise AnotherJob(f"the result of {peer.name} is not ours")
        yield Match([ours], peer)
