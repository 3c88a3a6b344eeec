"""Turns paths and Pillow's images into frames that the native engine reads."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import _native
from ._recipe import Recipe

FILE_SIGNATURES = b"\xff\xd8", b"\x89PNG"
# In the engine's message about a damaged frame, these come before and after the cause.
UNDECODABLE = "the compressed image cannot be decoded: "
ADVICE_FOR_CAMERAS = ": check the camera's cable and bandwidth"
EXIF_ORIENTATION = 0x0112
# Any other mode becomes RGB. Pillow warns if a palette with transparency does not become RGBA.
CONVERTED_MODES = {"1": "L", "La": "LA", "LA": "L", "P": "RGBA", "PA": "RGBA", "RGBa": "RGBA", "I": "I;16"}
ENCODINGS = {
    "L": "mono8",
    "RGB": "rgb8",
    "RGBA": "rgba8",
    "I;16": "mono16",
    "I;16L": "mono16",
    "I;16B": "mono16",
    "F": "mono32f",
}


@dataclass
class _Image:
    """The fields of a sensor_msgs Image. Unlike an array, it says what its channels are."""

    width: int
    height: int
    step: int
    encoding: str
    is_bigendian: int
    data: bytes


def has_pictures(frames: object) -> bool:
    """Whether any of the frames is a path or one of Pillow's images."""
    return any(isinstance(frame, str | os.PathLike) or _is_pillows(frame) for frame in _listed(frames))


def read_pictures(frames: object, recipe: Recipe, encoding: str | None) -> tuple[list[object], set[str]]:
    """The frames with every path and image read, and the warnings about them."""
    read: list[object] = []
    warnings = set()
    for frame in _listed(frames):
        if isinstance(frame, str | os.PathLike):
            read.append(_read_file(frame))
        elif _is_pillows(frame):
            encodings = _values_of_all_cameras(recipe, "input_encoding") if encoding is None else {encoding}
            read.append(_read_image(frame, encodings))
            if _is_turned(frame) and not _turns_or_flips(recipe):
                warnings.add(
                    "the image's EXIF orientation is ignored. For the picture that viewers show, "
                    "give PIL.ImageOps.exif_transpose(image)"
                )
        else:
            read.append(frame)
    return read, warnings


def check_files(
    frames: object,
    read: list[object],
    recipe: Recipe,
    calibrations: _native.Calibration | list[_native.Calibration | None] | None,
    engine: _native.Engine,
) -> None:
    """Raises for the first path whose file cannot be decoded. The engine's own error does not say which frame it is."""
    # With the caller's own settings, the sound files give no warnings about another recipe.
    native_recipe = recipe.of_camera(0)._native
    for index, frame in enumerate(_listed(frames)):
        if not isinstance(frame, str | os.PathLike):
            continue
        calibration = calibrations[index] if isinstance(calibrations, list) else calibrations
        try:
            engine.convert(native_recipe, read[index], calibration, boxes=None, out=None, stream=None, may_split=True)
        except ValueError as error:
            if is_undecodable(error):
                _, _, cause = str(error).removesuffix(ADVICE_FOR_CAMERAS).partition(UNDECODABLE)
                raise ValueError(f"{os.fspath(frame)!r} cannot be decoded: {cause}") from None


def is_undecodable(error: ValueError) -> bool:
    return UNDECODABLE in str(error)


def _listed(frames: object) -> Sequence[object]:
    return frames if isinstance(frames, list | tuple) else [frames]


def _is_pillows(frame: object) -> bool:
    # A caller who has such an image has imported Pillow.
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(frame, module.Image)


def _values_of_all_cameras(recipe: Recipe, parameter: str) -> set[Any]:
    """A camera's own value has a name such as "camera1.rotate"."""
    return {value for name, value in recipe.values.items() if name.split(".")[-1] == parameter}


def _turns_or_flips(recipe: Recipe) -> bool:
    return _values_of_all_cameras(recipe, "rotate") != {0} or _values_of_all_cameras(recipe, "flip") != {"none"}


def _read_file(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb", buffering=0) as file:
        data = file.read()
    if not data.startswith(FILE_SIGNATURES):
        raise ValueError(f"{os.fspath(path)!r} is neither JPEG nor PNG: for another format, give PIL.Image.open(path)")
    return data


def _is_turned(image: Any) -> bool:
    return "exif" in image.info and image.getexif().get(EXIF_ORIENTATION) in range(2, 9)


def _read_image(image: Any, stated_encodings: set[str]) -> _Image | bytes:
    if 0 in image.size:
        raise ValueError(f"the image has the size {image.size}, and so no pixels: check how it was cropped")
    if image.mode == "I" and not all(0 <= value < 2**16 for value in image.getextrema()):
        raise ValueError('the image has 32-bit values outside 0..65535: give image.convert("F") and an `input_range`')
    while image.mode not in ENCODINGS:
        image = image.convert(CONVERTED_MODES.get(image.mode, "RGB"))
    encoding = ENCODINGS[image.mode]
    if stated_encodings <= {"auto", encoding} or (image.mode == "F" and "depth32f" in stated_encodings):
        return _message(image, encoding, image.tobytes())

    # A stated encoding would replace a message's own, but like a file, an image knows its channels.
    if image.mode == "RGB" and stated_encodings == {"bgr8"}:
        return _message(image, "bgr8", image.tobytes("raw", "BGR"))
    if image.mode == "F":
        raise ValueError('the image is mono32f, but another encoding is stated: give encoding="mono32f"')
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=0)
    return file.getvalue()


def _message(image: Any, encoding: str, data: bytes) -> _Image:
    return _Image(image.width, image.height, len(data) // image.height, encoding, image.mode == "I;16B", data)
