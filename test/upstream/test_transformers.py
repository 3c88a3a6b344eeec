"""Every image processor of Transformers, in each of its forms, is either imported exactly, or refused by name."""

import json
import random
import re
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
import transformers
from image_to_tensor import Engine, Recipe
from PIL import Image
from transformers.models.auto.image_processing_auto import IMAGE_PROCESSOR_MAPPING_NAMES

from support import REPOSITORY
from support.rig import noise

MANUAL = (REPOSITORY / "docs/presets.md").read_text()
MODEL_TYPES = {
    kind: forms.get("pil") or forms.get("torchvision") for kind, forms in IMAGE_PROCESSOR_MAPPING_NAMES.items()
}
CLASSES = {*filter(None, MODEL_TYPES.values()), *(name for name in dir(transformers) if name.endswith("ProcessorPil"))}
FAMILIES = sorted({name.split("ImageProcessor")[0] for name in CLASSES} - {"TimmWrapper"})
WITH_PILLOW = {name.split("ImageProcessor")[0] for name in CLASSES if name.endswith("Pil")}
FORMS = [(family, "torchvision") for family in FAMILIES] + [(it, "pil") for it in FAMILIES if it in WITH_PILLOW]
LISTED = set(re.findall(r"`(\w+)`", re.search(r"\| Classification.*?\n\n", MANUAL, re.S)[0]))
ENGINE = Engine(backend="cpu")

# Some are there for the ties in rounding, and for sides that a resize leaves as they are.
SIZES = [(597, 371), (371, 597), (1280, 720), (333, 333), (97, 301), (45, 33), (150, 299), (301, 150), (100, 1327)]
CHANGES = {
    "size": [
        201,
        400,
        [96, 160],
        {"height": 256, "width": 256},
        {"height": 100, "width": 301},
        {"shortest_edge": 201},
        {"shortest_edge": 192, "longest_edge": 300},
        {"shortest_edge": 300, "longest_edge": 300},
        {"longest_edge": 300},
        {"max_height": 200, "max_width": 300},
        None,
    ],
    "default_to_square": [True, False, None],
    "max_size": [700, 260, None],
    "resample": [0, 1, 2, 3],
    "do_resize": [False, None],
    "do_center_crop": [True, False, None],
    "crop_size": [111, {"height": 224, "width": 251}],
    "crop_pct": [0.95, None],
    "do_rescale": [False, None],
    "rescale": [False],
    "rescale_factor": [1 / 127.5, 0.002],
    "rescale_offset": [True],
    "do_normalize": [True, False, None],
    "image_mean": [0.4, [0.1, 0.2, 0.3]],
    "image_std": [0.5, [0.3, 0.4, 0.5]],
    "include_top": [False],
    "do_pad": [True, False, None],
    "pad_and_return_pixel_mask": [False],
    "pad_size": [{"height": 1340, "width": 1400}, {"height": 200, "width": 300}, 300, None],
    "size_divisor": [0, 1, 14, None],
    "ensure_multiple_of": [14, 32, 64],
    "keep_aspect_ratio": [True],
    "use_square_size": [True],
    "do_flip_channel_order": [False],
    "do_convert_rgb": [False],
}
ALWAYS_REFUSED = {"do_split_image": True, "do_pan_and_scan": True, "data_format": "channels_last"}
# Steps that take two keys to turn on.
PAIRS = [
    {"do_pad": True, "size_divisor": 32, "do_resize": False},
    {"do_pad": True, "size_divisor": 14, "keep_aspect_ratio": True},
    {"do_pad": True, "pad_size": 1400, "do_normalize": True},
    {"do_pad": True, "size": {"shortest_edge": 300, "longest_edge": 300}},
    {"do_pad": True, "size": {"max_height": 200, "max_width": 300}, "pad_size": {"height": 200, "width": 300}},
    {"size": 518, "keep_aspect_ratio": True, "ensure_multiple_of": 14},
    {"size": 192, "max_size": 300},
    {"do_flip_channels": True, "do_resize_and_center_crop": True, "align": True, "keep_ratio": True},
    {"do_random_crop": True, "image_scale": [2048, 512], "padding_value": 3, "size_divisibility": 14},
    {"do_center_crop": True, "crop_size": 111},
    {"do_center_crop": True, "crop_size": 251, "size": {"height": 100, "width": 301}},
    {"rescale_offset": True, "rescale_factor": 1 / 127.5},
]


def settings_to_try(family):
    yield from ({key: value} for key, values in CHANGES.items() for value in values)
    yield from ({key: value} for key, value in ALWAYS_REFUSED.items())
    yield from PAIRS
    rng = random.Random(family)
    for _ in range(60):
        yield {key: rng.choice(CHANGES[key]) for key in ("size", *rng.sample(sorted(CHANGES), 6))}


def save(folder, family, settings):
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"image_processor_type": f"{family}ImageProcessor", **settings})
    )


def tensor_of(processor, rgb):
    return np.array(processor(Image.fromarray(rgb)).pixel_values)


def original(folder, backend, rgb):
    """Nothing, where Transformers itself fails."""
    with suppress(ValueError, TypeError, AttributeError, ZeroDivisionError, RuntimeError):
        processor = transformers.AutoImageProcessor.from_pretrained(folder, backend=backend)
        assert type(processor).__name__.endswith("Pil") == (backend == "pil")
        return tensor_of(processor, rgb)


def compare(folder, backend, pictures):
    """How many of the pictures Transformers converts. Each of those must be equal."""
    recipe = Recipe.from_model(folder, processor_backend=backend)
    values = recipe.values
    level = 1 / (values["divide_by"] * min(values["std"]))
    # The torchvision forms normalise in another order. PyTorch's float filters have their bound in the manual.
    tolerance = 1e-6 if backend == "pil" else level * (0.07 if values["interpolation"].endswith("float") else 1e-4)
    pairs = [(rgb, expected) for rgb in pictures if (expected := original(folder, backend, rgb)) is not None]
    for rgb, expected in pairs:
        found = np.asarray(ENGINE.convert(recipe, rgb, encoding="rgb8"))
        assert found.shape == expected.shape, (rgb.shape, recipe)
        assert np.abs(found - expected).max() <= tolerance, (rgb.shape, recipe)
    return len(pairs)


@pytest.mark.filterwarnings("ignore::image_to_tensor.PreprocessingWarning")
@pytest.mark.parametrize(("family", "backend"), FORMS)
def test_a_processor_is_equal_or_refused_by_name(tmp_path, family, backend):
    save(tmp_path, family, {})
    if family not in LISTED:
        with pytest.raises(ValueError, match=f"the processor {family}ImageProcessor cannot be reproduced"):
            Recipe.from_model(tmp_path)
        return
    pictures = [noise(*size) for size in SIZES]
    assert compare(tmp_path, backend, pictures) >= len(pictures) - 1
    transformers.AutoImageProcessor.from_pretrained(tmp_path, backend=backend).save_pretrained(tmp_path / "saved")
    assert compare(tmp_path / "saved", backend, pictures[:2]) == 2

    equal, refused, rng = 0, Counter(), random.Random(0)
    for settings in settings_to_try(family):
        save(tmp_path, family, settings)
        try:
            equal += compare(tmp_path, backend, rng.sample(pictures, 3)) > 0
        except ValueError as refusal:
            key = re.search(r"`(\w+)", str(refusal))[1]
            assert key in {*CHANGES, *ALWAYS_REFUSED, "mean"}, (settings, refusal)
            refused[key] += original(tmp_path, backend, pictures[0]) is not None
        except AssertionError as difference:
            raise AssertionError(settings) from difference
    print(f"{family}: {equal} settings equal, refused where Transformers works: {dict(+refused)}")
    assert equal > 3 * refused.total()


def test_the_manual_lists_only_real_processors():
    assert set(FAMILIES) >= LISTED


@pytest.mark.parametrize("kind", [kind for kind, name in MODEL_TYPES.items() if name])
def test_a_folder_that_names_no_processor_gets_its_models(tmp_path, kind):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"do_resize": True}))
    family = MODEL_TYPES[kind].split("ImageProcessor")[0]
    if family not in LISTED:
        with pytest.raises(ValueError, match=re.escape(f"the processor of {kind} models cannot")):
            Recipe.from_model(tmp_path)
        return
    found = Recipe.from_model(tmp_path)
    save(tmp_path, family, {})
    assert found == Recipe.from_model(tmp_path)


def test_nested_settings_win_over_an_older_file(tmp_path):
    nested = transformers.CLIPImageProcessorPil(size=336, crop_size=336).to_json_string()
    (tmp_path / "processor_config.json").write_text(json.dumps({"image_processor": json.loads(nested)}))
    save(tmp_path, "CLIP", {})
    assert compare(tmp_path, "pil", [noise(597, 371)]) == 1
    assert Recipe.from_model(tmp_path).values["width"] == 336
