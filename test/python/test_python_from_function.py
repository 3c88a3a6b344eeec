"""`Recipe.from_function` and `save`. upstream/test_from_function.py has PyTorch, and many more random recipes."""

import pickle
import random
import re
import subprocess
import sys

import cv2
import numpy as np
import pytest
from image_to_tensor import Engine, NoEqualRecipeError, PreprocessingWarning, Recipe
from PIL import Image
from tool.test_presets import ORIGINALS

from support import REPOSITORY, oracle
from support.python_helpers import noise
from support.random_preprocessing import HAS_OUR_PILLOW, assert_same_tensors, draw

ENGINE = Engine(backend="cpu")
STRETCH = {"resize_mode": "stretch", "width": 64, "height": 48, "layout": "nhwc"}
BYTES = STRETCH | {"dtype": "uint8"}
LETTERBOX = {"width": 100, "height": 100, "layout": "nhwc", "dtype": "uint8", "pad_value": 0}
needs_our_pillow = pytest.mark.skipif(not HAS_OUR_PILLOW, reason="Pillow before 13 orders its passes differently")


def small(rgb, interpolation=cv2.INTER_LINEAR):
    return cv2.resize(rgb, (64, 48), interpolation=interpolation)


def boxed(rgb, size, border=cv2.BORDER_CONSTANT):
    return cv2.copyMakeBorder(cv2.resize(rgb, size), 0, 100 - size[1], 0, 100 - size[0], border)


def fitted(rgb):
    scale = min(100 / rgb.shape[0], 100 / rgb.shape[1])
    return int(rgb.shape[1] * scale), int(rgb.shape[0] * scale)


def refusal_of(function, **options):
    with pytest.raises(NoEqualRecipeError) as caught:
        Recipe.from_function(function, **options)
    return caught.value


# The presets with large tensors take several seconds each, so they are in test/upstream.
@pytest.mark.parametrize(
    "name",
    [
        "jetson_imagenet",
        "resize_uint8",
        *(pytest.param(it, marks=needs_our_pillow) for it in ("openpi", "torchvision")),
    ],
)
def test_a_presets_original_gives_an_equal_recipe(name):
    recipe, preset = Recipe.from_function(ORIGINALS[name], encoding="rgb8"), Recipe.preset(name)
    assert_same_tensors(recipe, ENGINE, lambda rgb: ENGINE.convert(preset, rgb, encoding="rgb8"), seed=0)


@pytest.mark.parametrize("library", ["opencv", pytest.param("pillow", marks=needs_our_pillow)])
@pytest.mark.parametrize("seed", range(1000, 1004))
def test_a_random_recipe_is_found_and_saved(tmp_path, library, seed):
    function = draw(seed + 100 * (library == "pillow"), library)
    recipe = Recipe.from_function(function, encoding="rgb8")
    assert_same_tensors(recipe, ENGINE, function, seed)
    recipe.save(tmp_path / "robot.yaml")
    assert Recipe.load(tmp_path / "robot.yaml") == recipe


def test_the_numbers_are_the_functions_own_and_give_its_bits():
    mean, std = [0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]

    def preprocess(rgb):
        return (small(rgb).astype(np.float32) / 255 - np.float32(mean)) / np.float32(std)

    recipe, rgb = Recipe.from_function(preprocess), noise(100, 150, 3)
    assert recipe.values["divide_by"] == 255
    oracle.assert_same(np.float32([recipe.values["mean"], recipe.values["std"]]), np.float32([mean, std]))
    oracle.assert_same(ENGINE.convert(recipe, rgb, encoding="rgb8"), preprocess(rgb)[None])


def test_a_function_may_change_its_picture_and_use_its_buffer_again():
    buffer = np.empty((48, 64), np.uint8)

    def preprocess(rgb):
        buffer[:] = small(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
        rgb[:] = 0
        return buffer

    assert Recipe.from_function(preprocess) == Recipe(**BYTES | {"layout": "nchw"}, color_order="gray")


def test_padding_without_resizing_is_not_taken_for_a_large_letterbox():
    recipe = Recipe.from_function(lambda rgb: np.pad(rgb, [(0, -rgb.shape[0] % 32), (0, -rgb.shape[1] % 32), (0, 0)]))
    assert recipe == Recipe(resize_mode="none", pad_to_multiple=32, pad_value=0, layout="nhwc", dtype="uint8")


def scaled(rgb, scale, whole):
    return cv2.resize(rgb, (whole(rgb.shape[1] * scale), whole(rgb.shape[0] * scale)))


def test_a_shortest_edge_is_found_though_float_error_moves_the_squares_side():
    def preprocess(rgb):
        return scaled(rgb, 128 / min(rgb.shape[:2]), int)

    assert int(509 * (128 / 509)) == 127
    recipe = Recipe.from_function(preprocess)
    assert recipe == Recipe(resize_mode="within_edges", shortest_edge=128, layout="nhwc", dtype="uint8")
    assert_same_tensors(recipe, ENGINE, preprocess, seed=0)


@pytest.mark.parametrize("multiple", [1, 32])
def test_a_limit_on_the_size_is_found_without_a_letterboxs_padding(multiple):
    def preprocess(rgb):
        pixels = scaled(rgb, min(1, 100 / max(rgb.shape[:2])), round)
        return np.pad(pixels, [(0, -pixels.shape[0] % multiple), (0, -pixels.shape[1] % multiple), (0, 0)])

    recipe = Recipe.from_function(preprocess)
    assert (recipe.values["allow_upscale"], recipe.values["pad_multiple"]) == (False, 1)
    assert_same_tensors(recipe, ENGINE, preprocess, seed=0)


def test_bytes_get_no_bound_even_from_a_float_filter():
    # No camera's size is a whole multiple of this one. At such a size, the 8-bit filter would be equal.
    error = refusal_of(lambda rgb: (cv2.resize(rgb.astype(np.float32), (56, 56)) + 0.5).astype(np.uint8))
    assert error.nearest == Recipe(**BYTES | {"width": 56, "height": 56}, interpolation="linear_float")
    assert max(it.largest for it in error.differences) == pytest.approx(1, abs=0.02)


def central_square(rgb):
    side = min(rgb.shape[:2])
    top, left = ((length - side) // 2 for length in rgb.shape[:2])
    return cv2.resize(rgb[top : top + side, left : left + side], (64, 64))


def in_whole_numbers(rgb):
    """Neither of our formulas equals it, since each is a pixel short at some sizes."""
    height, width = rgb.shape[:2]
    return boxed(rgb, (width * 100 // max(height, width), height * 100 // max(height, width)))


def with_one_pixel_marked(rgb):
    pixels = small(rgb)
    pixels[40, 7, 1] ^= 1
    return pixels


def with_padding_below_black(rgb):
    width, height = fitted(rgb)
    values = boxed(rgb, (width, height)) / np.float32(255)
    values[height:], values[:, width:] = -1, -1
    return values


def pillow_gray(rgb):
    return small(np.asarray(Image.fromarray(rgb).convert("L")))[..., None]


# Each has what the nearest recipe must hold.
INEXPRESSIBLE = {
    "lanczos": (lambda rgb: small(rgb, cv2.INTER_LANCZOS4), BYTES | {"interpolation": "cubic"}),
    "gamma": (lambda rgb: (small(rgb) / np.float32(255)) ** 0.9, STRETCH),
    "blur": (lambda rgb: small(cv2.GaussianBlur(rgb, (3, 3), 0.5)), BYTES),
    "clipped highlights": (lambda rgb: np.minimum(small(rgb), 250), BYTES | {"mean": [0, 0, 0], "std": [1, 1, 1]}),
    "grey by other weights": (pillow_gray, BYTES | {"color_order": "gray", "interpolation": "linear"}),
    "one pixel": (with_one_pixel_marked, BYTES | {"interpolation": "linear"}),
    "crop before resizing": (central_square, {"shortest_edge": 64, "center_crop_size": [64, 64], "divide_by": 1}),
    "size in whole numbers": (in_whole_numbers, LETTERBOX | {"size_rounding": "floor", "interpolation": "linear"}),
    "padding below black": (with_padding_below_black, LETTERBOX | {"dtype": "float32", "divide_by": 255}),
    "mirrored padding": (
        lambda rgb: boxed(rgb, fitted(rgb), cv2.BORDER_REFLECT),
        {"resize_mode": "letterbox", "width": 100, "height": 100, "interpolation": "linear"},
    ),
}


@pytest.mark.parametrize("name", INEXPRESSIBLE)
def test_what_no_recipe_does_is_refused_with_the_nearest(name):
    function, expected = INEXPRESSIBLE[name]
    error = refusal_of(function)
    assert {key: error.nearest.values[key] for key in expected} == expected
    assert repr(error.nearest) in str(error)
    assert str(error.differences[0]) in str(error)

    width, height = error.differences[0].size
    rgb = noise(height, width, 3)
    assert not np.array_equal(ENGINE.convert(error.nearest, rgb, encoding="rgb8").numpy()[0], function(rgb))


def test_a_refusal_says_where_and_how_far():
    error = pickle.loads(pickle.dumps(refusal_of(with_one_pixel_marked)))
    where = "at 640x480, on noise, 1 of 9,216 values differ, by up to 1 of 255 levels, which is in the tensor's row 40"
    where += " and column 7"
    assert where in str(error)
    first = error.differences[0]
    assert (first.size, first.share, first.largest) == ((640, 480), 1 / 9216, pytest.approx(1, abs=0.02))


def test_a_difference_at_one_camera_size_is_seen():
    error = refusal_of(lambda rgb: small(rgb, cv2.INTER_AREA if rgb.shape[:2] == (480, 848) else cv2.INTER_LINEAR))
    assert [it.size for it in error.differences] == [(848, 480)]
    assert "It was equal at 640x480, 1280x720, 1920x1080, 640x360" in str(error)


def test_a_refusal_names_each_picture_and_keeps_to_the_range_of_levels():
    error = refusal_of(lambda rgb: (small(rgb) > 128).astype(np.uint8))
    assert "by more than the whole range of levels" in str(error)
    at_vga = [str(it).split(", ")[1] for it in error.differences if it.size == (640, 480)]
    assert at_vga == ["on noise", "on sharp edges", "on a dark picture", "on a white picture"]


def test_the_nearest_recipe_is_the_one_with_the_most_equal_pictures():
    error = refusal_of(lambda rgb: cv2.resize(rgb[: rgb.shape[0] // 2 * 2, : rgb.shape[1] // 2 * 2], (96, 96)))
    assert error.nearest == Recipe(**BYTES | {"width": 96, "height": 96})
    assert "It was equal at 640x480, 1280x720, 1920x1080" in str(error)


def test_no_recipe_is_near_to_resizing_by_a_factor():
    error = refusal_of(lambda rgb: cv2.resize(rgb, None, fx=0.25, fy=0.25))
    assert "not by a given factor" in str(error)
    assert (error.nearest, error.differences) == (None, [])


def test_the_users_sizes_are_proven_and_listed():
    def preprocess(rgb):
        return small(rgb, cv2.INTER_AREA if rgb.shape[:2] == (744, 1024) else cv2.INTER_LINEAR)

    assert Recipe.from_function(preprocess, sizes=np.array([[752, 480]])) == Recipe(**BYTES)
    error = refusal_of(preprocess, sizes=[(752, 480), (1024, 744)])
    assert {it.size for it in error.differences} == {(1024, 744)}
    assert "Of your sizes, 752x480 is equal, 1024x744 differs." in str(error)


def test_the_nearest_recipe_serves_the_users_sizes_first():
    def preprocess(rgb):
        return small(rgb, cv2.INTER_AREA if rgb.shape[0] < 300 else cv2.INTER_LINEAR)

    error = refusal_of(preprocess, sizes=[(424, 240)])
    assert error.nearest == Recipe(**BYTES, interpolation="area")
    assert "Of your sizes, 424x240 is equal." in str(error)


def test_a_size_at_which_no_recipe_is_equal_does_not_spoil_the_nearest():
    error = refusal_of(lambda rgb: small(rgb[1:] if rgb.shape[:2] == (744, 1024) else rgb), sizes=[(1024, 744)])
    assert error.nearest == Recipe(**BYTES)


def test_a_function_may_not_raise_at_the_users_size():
    error = refusal_of(lambda rgb: small(rgb[:0] if rgb.shape[1] == 752 else rgb), sizes=[(752, 480)])
    assert "raised at 752x480, which is in `sizes`" in str(error)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"encoding": "bgr"}, ValueError, "expected one of rgb8, bgr8"),
        ({"sizes": (1280, 720)}, TypeError, r"give a list of \(width, height\)"),
        ({"sizes": [(720, 1280, 3)]}, TypeError, r"give a list of \(width, height\)"),
        ({"sizes": [(1280.5, 720)]}, TypeError, "in whole pixels"),
        ({"sizes": [(0, 720)]}, ValueError, "pixels a side"),
        ({"sizes": [(10**6, 10**6)]}, ValueError, "pixels a side"),
    ],
)
def test_bad_options_are_refused_by_name(options, kind, message):
    with pytest.raises(kind, match=message):
        Recipe.from_function(small, **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("function", "color_order"),
    [
        (small, "bgr"),
        (lambda bgr: small(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)), "rgb"),
        (lambda bgr: small(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY))[..., None], "gray"),
    ],
)
def test_a_function_may_take_bgr(function, color_order):
    recipe, bgr = Recipe.from_function(function, encoding="bgr8"), noise(100, 150, 3)
    assert recipe == Recipe(**BYTES, color_order=color_order)
    oracle.assert_same(ENGINE.convert(recipe, bgr, encoding="bgr8"), function(bgr)[None])


@pytest.mark.filterwarnings("error")
def test_swapped_colors_give_a_warning_unless_the_encoding_is_stated():
    def swap(pixels):
        return small(pixels)[..., ::-1]

    with pytest.warns(PreprocessingWarning, match='swaps red and blue.*encoding="bgr8"') as caught:
        recipe = Recipe.from_function(swap)
    assert caught[0].filename == __file__
    assert recipe == Recipe.from_function(swap, encoding="rgb8") == Recipe(**BYTES, color_order="bgr")
    with pytest.warns(PreprocessingWarning, match="swaps red and blue"):
        refusal_of(lambda bgr: small(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)))
    Recipe.from_function(lambda rgb: small(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)))


def test_code_for_pillow_is_told_how_to_get_its_image():
    assert "Image.fromarray(rgb)" in str(refusal_of(lambda image: image.convert("RGB")))
    assert "Image.fromarray(rgb)" not in str(refusal_of(lambda rgb: rgb.reshape(480, 640, 3)))


def test_a_random_function_is_called_that():
    chance = random.Random(0)
    error = refusal_of(lambda rgb: small(rgb[:, ::-1].copy() if chance.random() < 0.2 else rgb))
    assert "the function is random" in str(error)
    assert error.nearest is None


def test_sizes_at_which_the_function_raises_are_left_out_with_a_warning():
    def preprocess(rgb):
        if rgb.shape[0] > 2000:
            raise RuntimeError("too tall")
        return small(rgb)

    with pytest.warns(PreprocessingWarning, match=r"raised at 3 of .* 283x2251: RuntimeError\('too tall'\)") as caught:
        assert Recipe.from_function(preprocess) == Recipe(**BYTES)
    assert caught[0].filename == __file__


def test_a_function_that_mostly_raises_is_refused_with_its_error():
    error = refusal_of(lambda rgb: rgb.reshape(480, 640, 3))
    assert re.search(r"raised at .* 509x509: ValueError.*of any size", str(error))
    assert "cannot reshape" in str(error.__cause__)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        ("yolox", TypeError, "give a function"),
        (lambda rgb: None, TypeError, "of type NoneType"),
        (lambda rgb: (small(rgb), 0.5), TypeError, "of type tuple: return only the model's input"),
        (lambda rgb: small(rgb).astype(np.int32), TypeError, "elements of type int32"),
        (lambda rgb: small(rgb).ravel(), ValueError, r"the shape \(9216,\)"),
        (lambda rgb: np.stack([small(rgb)] * 2), ValueError, r"the shape \(2, 48, 64, 3\)"),
        (lambda rgb: small(rgb) if rgb.shape[0] > 500 else small(rgb) / 2, ValueError, "another type"),
        (lambda rgb: np.zeros((3, 8, 8)), ValueError, "the same result for a black picture"),
        (lambda rgb: small(rgb) / rgb.std(), ValueError, "NaN or infinity"),
        (lambda rgb: 255 - small(rgb), ValueError, "No recipe inverts"),
        (lambda rgb: small(rgb) - rgb.mean(), ValueError, "adapts to each picture"),
    ],
)
def test_another_result_is_refused_by_name(function, kind, message):
    with pytest.raises(kind, match=message):
        Recipe.from_function(function)


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(),
        Recipe.preset("mmdetection"),
        Recipe(divide_by=1, mean=0.5),
        Recipe(image_topics=["front", "rear"], camera1={"rotate": 180}),
    ],
)
def test_a_saved_recipe_loads_as_itself(tmp_path, recipe):
    recipe.save(tmp_path / "robot.yaml")
    assert Recipe.load(tmp_path / "robot.yaml") == recipe


def test_the_manuals_example_writes_the_file_that_it_shows(tmp_path):
    page = (REPOSITORY / "docs/own-preprocessing.md").read_text()
    example, shown = (re.search(rf"```{language}\n(.*?)```", page, re.S)[1] for language in ("python", "yaml"))
    subprocess.run([sys.executable, "-c", example], check=True, cwd=tmp_path)
    written = (tmp_path / "robot.yaml").read_text()
    assert re.findall(r"^ +(\w+: .*?) +#", written, re.M) == [line.strip() for line in shown.splitlines()]
