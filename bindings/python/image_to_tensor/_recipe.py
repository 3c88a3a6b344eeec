"""What a model wants its input to be."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from . import _native
from ._warnings import warn


class Recipe:
    """A model's preprocessing, checked and unchangeable. The keywords are the node's parameters."""

    def __init__(self, **values: object) -> None:
        self._native = _load(_as_overrides(values))

    @classmethod
    def preset(cls, name: str, /, **overrides: object) -> Recipe:
        """A built-in preset, such as "yolox", "ultralytics", "torchvision" or "detr"."""
        return cls._of(_load(_as_overrides(overrides), preset=name))

    @classmethod
    def load(cls, file: str | os.PathLike[str], *, node: str | None = None, **overrides: object) -> Recipe:
        """The recipe in a ROS 2 parameter file. `node` is the node's full name, if the file is for several."""
        os.stat(file)  # A missing file should be a FileNotFoundError.
        return cls._of(_load(_as_overrides(overrides), file=os.fspath(file), node=node))

    @classmethod
    def from_model(
        cls,
        path: str | os.PathLike[str],
        *,
        preset: str | None = None,
        processor_backend: str = "pil",
        **overrides: object,
    ) -> Recipe:
        """The recipe of a Transformers or timm folder, or of an .onnx file, as `image_to_tensor import` reads it.

        preset: The one that an ONNX model was trained with, unless Ultralytics exported it.
        processor_backend: The form of a Transformers processor to equal: "pil", or "torchvision", which is its default.
        """
        os.stat(path)
        base = None
        if preset is not None:
            base, _ = _native.Recipe.load(_as_overrides(overrides), preset)
            # These go into the import, which fits them to the model.
            fitted = Recipe().values
            overrides = {name: value for name, value in overrides.items() if name not in fitted}
        imported, texts = _native.Recipe.read_model(os.fspath(path), base, processor_backend)
        warn(texts, stacklevel=2)
        return cls._of(_load(imported + _as_overrides(overrides)))

    @classmethod
    def from_function(
        cls,
        preprocess: Callable[[Any], object],
        *,
        encoding: Literal["rgb8", "bgr8"] | None = None,
        sizes: Iterable[tuple[int, int]] = (),
    ) -> Recipe:
        """The recipe that equals your own preprocessing, found and proven by calling it on about 100 pictures.

        preprocess: Takes a (height, width, 3) array of uint8, of any size. It returns the model's input as a NumPy
            array or a PyTorch tensor, with or without a batch axis.
        encoding: What that array holds: "rgb8", or "bgr8" for code that was written for `cv2.imread`. Without it the
            array is RGB, and you get a warning if the function swaps red and blue.
        sizes: The (width, height) of each of your cameras. The recipe is proven at these too.

        With an 8-bit filter, every pixel has the same level. Normalisation has the same bits if a recipe can give
        them, and is otherwise within 0.0001 of a level. A float filter is within the frame's longer side / 20,000
        levels, or 0.01 if that is more. Integers are always equal, and float16 is judged before its rounding.

        If no recipe is equal, it raises a NoEqualRecipeError. That ValueError's `nearest` is the nearest recipe, or
        None, and its `differences` say where and how far that recipe differs.
        """
        from ._search import find_recipe  # The search uses this module.

        return cls._of(find_recipe(preprocess, encoding, sizes)._native)

    def save(self, file: str | os.PathLike[str]) -> None:
        """Writes a ROS 2 parameter file, for the node or for `load`, with what differs from the defaults."""
        Path(file).write_text(self._native.to_file(), encoding="utf-8")

    @classmethod
    def _of(cls, native: _native.Recipe) -> Recipe:
        recipe = cls.__new__(cls)
        recipe._native = native
        return recipe

    def _native_for(self, encoding: str) -> _native.Recipe:
        """This recipe with another `input_encoding`. It is kept, since callers give the same one with every frame."""
        try:
            return self._by_encoding[encoding]
        except (KeyError, TypeError):
            native = self._by_encoding[encoding] = self._native.with_input_encoding(encoding)
            return native

    @cached_property
    def _by_encoding(self) -> dict[str, _native.Recipe]:
        return {}

    @cached_property
    def _is_stacked(self) -> bool:
        return bool(self.values["stack"] == "channels")

    def of_camera(self, number: int) -> Recipe:
        """The recipe for any frames of one camera of a rig, with the settings of its group."""
        return self._of(self._native.of_camera(number))

    @property
    def values(self) -> dict[str, Any]:
        """Every parameter with its value. `Recipe(**recipe.values)` equals it, unless its files have changed."""
        return dict(self._native.values())

    def __eq__(self, other: object) -> bool:
        return self.__getstate__() == other.__getstate__() if isinstance(other, Recipe) else NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(tuple(value) if isinstance(value, list) else value for value in self.values.values()))

    def __repr__(self) -> str:
        return f"<Recipe: {self._native}>"

    def __getstate__(self) -> dict[str, Any]:
        """A copy carries the calibrations' numbers, since their files may have changed or be on another machine."""
        calibrations = {url: calibration.fields() for url, calibration in self._native.calibrations().items()}
        return {**self.values, "calibrations": calibrations}

    def __setstate__(self, state: dict[str, Any]) -> None:
        values = dict(state)
        calibrations = {url: _native.Calibration(fields) for url, fields in values.pop("calibrations", {}).items()}
        self._native, _ = _native.Recipe.load(_as_overrides(values), calibrations=calibrations)


def _load(
    overrides: list[tuple[str, str]], preset: str | None = None, file: str | None = None, node: str | None = None
) -> _native.Recipe:
    native, texts = _native.Recipe.load(overrides, preset, file, node)
    warn(texts, stacklevel=3)
    return native


def _as_overrides(values: dict[str, object]) -> list[tuple[str, str]]:
    return [(name, _to_yaml(name, value)) for name, value in values.items()]


def _to_yaml(name: str, value: object) -> str:
    def plain(item: object) -> object:
        if isinstance(item, np.ndarray | np.generic):
            return item.tolist()
        if isinstance(item, np.dtype) or (isinstance(item, type) and issubclass(item, np.generic)):
            return np.dtype(item).name
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        raise TypeError(f"`{name}` is {item!r}: give a number, a string, a bool or a list")

    # JSON is YAML.
    return json.dumps(value, default=plain, ensure_ascii=False)
