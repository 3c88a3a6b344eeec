"""Paths and Pillow's images as frames, against arrays and the files' bytes."""

import io
import subprocess
import sys
import warnings

import numpy as np
import pytest
from image_to_tensor import PreprocessingWarning, Recipe
from PIL import Image

from support import lenses
from support.oracle import assert_same
from support.python_helpers import SMALL, expected, noise

RGB = noise(30, 50, 3)


def file_of(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def test_paths_and_images_alone_and_among_other_frames(engine, tmp_path):
    image, path = Image.fromarray(RGB), tmp_path / "picture.png"
    image.save(path)
    for frame in image, path, str(path):
        assert_same(engine.convert(SMALL, frame), expected(RGB))
    assert_same(engine.convert(SMALL, (image, path, path.read_bytes())), expected(RGB, RGB, RGB))
    assert_same(engine.convert(SMALL, [RGB[..., ::-1], image], encoding="bgr8"), expected(RGB, RGB))
    assert_same(engine.convert(SMALL, [RGB, image], encoding="rgb8"), expected(RGB, RGB))
    assert_same(engine.convert(SMALL, image, boxes=[[5, 5, 25, 20]]), expected(RGB[5:20, 5:25]))
    (tensor,) = engine.convert_batches(SMALL, [None, path])
    assert_same(tensor.numpy()[1:], expected(RGB))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"])
def test_an_image_gives_its_files_tensor(engine, mode):
    image = Image.fromarray(noise(30, 50, 4))
    image = Image.fromarray(noise(30, 100).view(np.uint16)) if mode == "I;16" else image.convert(mode)
    file = file_of(image)
    for frame in image, Image.open(io.BytesIO(file)):
        assert_same(engine.convert(SMALL, frame), engine.convert(SMALL, file).numpy())


def test_modes_that_png_lacks(engine):
    for mode in "CMYK", "YCbCr", "HSV", "RGBX":
        image = Image.fromarray(RGB).convert(mode)
        assert_same(engine.convert(SMALL, image), expected(np.asarray(image.convert("RGB"))))
    deep = noise(30, 100).view(np.uint16)
    for dtype in ">u2", np.int32:
        assert_same(engine.convert(SMALL, Image.fromarray(deep.astype(dtype))), engine.convert(SMALL, deep).numpy())
    floats = noise(30, 50).astype(np.float32)
    assert_same(engine.convert(SMALL, Image.fromarray(floats)), engine.convert(SMALL, floats).numpy())


def test_a_stated_encoding_does_to_an_image_what_it_does_to_a_file(engine):
    recipe, mosaic = Recipe(width=64, height=48, input_encoding="bayer_rggb8"), noise(30, 50)
    assert_same(engine.convert(recipe, Image.fromarray(mosaic)), engine.convert(recipe, mosaic).numpy())
    with pytest.warns(PreprocessingWarning, match="has no effect"):
        assert_same(engine.convert(recipe, Image.fromarray(RGB)), expected(RGB))
    rig = Recipe(width=64, height=48, image_topics=["a", "b"], camera1={"input_encoding": "bgr8"})
    with pytest.warns(PreprocessingWarning, match="has no effect"):
        assert_same(engine.convert(rig, [Image.fromarray(RGB)] * 2), expected(RGB, RGB))


def test_an_images_exif_orientation_is_ignored_with_one_warning(engine):
    exif = Image.Exif()
    exif[0x0112] = 6
    image = Image.open(io.BytesIO(file_of(Image.fromarray(RGB), exif=exif)))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        engine.convert(Recipe(rotate=90), image)
        assert not caught
        for _ in range(2):
            assert_same(engine.convert(SMALL, image), expected(RGB))
    (warning,) = caught
    assert "exif_transpose" in str(warning.message)
    assert warning.filename == __file__


def test_bad_pictures_are_refused_with_their_cause(engine, tmp_path):
    Image.fromarray(RGB).save(tmp_path / "picture.bmp")
    for frame, encoding, error, message in [
        (tmp_path / "missing.jpg", None, FileNotFoundError, "missing.jpg"),
        (tmp_path, None, IsADirectoryError, tmp_path.name),
        (tmp_path / "picture.bmp", None, ValueError, "picture.bmp.*Image.open"),
        (Image.new("RGB", (4, 0)), None, ValueError, "no pixels"),
        (Image.new("I", (4, 4), -1), None, ValueError, "outside 0..65535"),
        (Image.new("F", (4, 4)), "bgr8", ValueError, "mono32f"),
        ([Image.new("RGB", (4, 4)), 3], None, TypeError, "type int"),
    ]:
        with pytest.raises(error, match=message):
            engine.convert(SMALL, frame, encoding=encoding)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_damaged_file_is_named(engine, tmp_path, kind):
    data = file_of(Image.fromarray(RGB), kind)
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    whole.write_bytes(data)
    cut.write_bytes(data[:-300])
    rig = Recipe(image_topics=["a", "b"], camera1={"rotate": 180})
    lens = lenses.camera_info(50, 30)
    for recipe, frames, camera_info in [
        (SMALL, cut, None),
        (SMALL, [whole, None, data, str(cut), whole], None),
        (rig, [whole, cut], None),
        (Recipe(rectify=True), [whole, cut], [lens, lens]),
    ]:
        with pytest.raises(ValueError, match="cannot be decoded") as caught:
            engine.convert(recipe, frames, camera_info=camera_info)
        assert str(caught.value).startswith(repr(str(cut)))
        assert "cable" not in str(caught.value)
    with pytest.raises(ValueError, match="the compressed image cannot be decoded"):
        engine.convert(SMALL, [whole, data[:-300]])


def test_a_path_does_not_import_pillow(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "picture.png")
    program = (
        "import sys, image_to_tensor as it; it.Engine('cpu').convert(it.Recipe(), sys.argv[1]); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program, tmp_path / "picture.png"], text=True).split()
    assert "image_to_tensor" in modules
    assert "PIL" not in modules
