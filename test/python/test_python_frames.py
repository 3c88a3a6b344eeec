"""What the Python package takes as frames, against OpenCV and the offline tool."""

import array
import dataclasses
import hashlib
import json
import subprocess
import warnings
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from image_to_tensor import PreprocessingWarning, Recipe

from support import oracle
from support.oracle import assert_same
from support.python_helpers import SLICES, SMALL, OnlyDLPack, expected, noise


@pytest.mark.parametrize("encoding", oracle.TO_RGB)
def test_each_encoding_in_opencvs_shape_and_as_part_of_wider_rows(engine, encoding):
    channels = oracle.TO_RGB[encoding][0]
    wide = noise(90, 140, channels) if channels > 1 else noise(90, 140)
    part = wide[:, 10:110]
    rgb = oracle.to_rgb(part.tobytes(), 100, 100 * channels, encoding)
    assert_same(engine.convert(SMALL, [part, part.copy()], encoding=encoding), expected(rgb, rgb))


def test_nv24_has_two_rows_for_each_of_chroma(engine):
    part = noise(90, 140)[:, :100]
    message = SimpleNamespace(width=100, height=30, step=100, encoding="nv24", is_bigendian=0, data=part.tobytes())
    assert_same(engine.convert(SMALL, part, encoding="nv24"), engine.convert(SMALL, message))


@pytest.mark.parametrize("name", SLICES)
@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack])
def test_any_slice_gives_what_its_copy_would(engine, name, wrap):
    view = SLICES[name](noise(81, 123, 3))
    assert_same(engine.convert(SMALL, wrap(view), encoding="rgb8"), expected(view))


def test_rows_that_share_their_memory(engine):
    stripes = np.broadcast_to(noise(1, 100, 3), (50, 100, 3))
    assert_same(engine.convert(SMALL, stripes, encoding="rgb8"), expected(stripes))


@pytest.mark.parametrize(
    ("dtype", "gain", "encoding"),
    [("<u2", 257, "rgb16"), (">u2", 257, "rgb16"), ("<f4", 1, "rgb32f"), (">f4", 1, "rgb32f")],
)
def test_deep_samples_in_either_byte_order(engine, dtype, gain, encoding):
    rgb = noise(48, 70, 3)
    # The low bit makes the two bytes of a sample differ.
    samples = ((rgb.astype(np.int64) * gain) ^ (gain > 1)).astype(dtype)
    for columns in slice(3, 67), slice(66, 2, -1):
        found = engine.convert(SMALL, samples[:, columns], encoding=encoding)
        np.testing.assert_allclose(found.numpy(), expected(rgb[:, columns]), atol=0.01)


def test_only_a_grey_array_needs_no_encoding(engine):
    grey, colour = noise(50, 70), noise(50, 70, 3)
    assert_same(engine.convert(SMALL, [grey, grey[..., None]]), expected(*[np.dstack([grey] * 3)] * 2))
    with pytest.raises(ValueError, match="give encoding="):
        engine.convert(SMALL, colour)
    of_bgr = Recipe(width=64, height=48, input_encoding="bgr8")
    assert_same(engine.convert(of_bgr, colour), expected(colour[..., ::-1]))
    assert_same(engine.convert(of_bgr, colour, encoding="rgb8"), expected(colour))


@pytest.mark.parametrize(
    ("encoding", "channels", "dtype"),
    [
        ("rgb8", 3, np.uint8),
        ("bgra8", 4, np.uint8),
        ("bgr16", 3, ">u2"),
        ("rgb32f", 3, np.float32),
        ("mono8", 1, np.uint8),
    ],
)
def test_channels_may_come_first(engine, encoding, channels, dtype):
    recipe = Recipe(width=64, height=48, input_bits=8)
    batch = noise(2, channels, 50, 70).astype(dtype)
    for first in batch, batch[0], batch[:, :, 5:40, 3:], batch[1, :, ::2], batch[0, ::-1], batch[0, :, :1]:
        last = np.moveaxis(first, -3, -1)
        wanted = engine.convert(recipe, np.ascontiguousarray(last), encoding=encoding)
        for frames in first, last, OnlyDLPack(first) if first.dtype.isnative else first:
            assert_same(engine.convert(recipe, frames, encoding=encoding), wanted)


def test_a_last_axis_that_can_be_the_channels_is_the_channels(engine):
    rgb = noise(3, 40, 3)
    assert_same(engine.convert(SMALL, rgb, encoding="rgb8"), expected(rgb))


def test_pytorchs_tensors_on_the_host_are_frames_and_outs(engine, torch):
    rgb, out = noise(2, 50, 70, 3), torch.empty(2, 3, 48, 64)
    engine.convert(SMALL, torch.from_numpy(rgb).permute(0, 3, 1, 2).contiguous(), encoding="rgb8", out=out)
    assert_same(out.numpy(), expected(*rgb))
    with pytest.raises(TypeError, match="bfloat16"):
        engine.convert(SMALL, torch.zeros(4, 4, dtype=torch.bfloat16))
    with pytest.raises(BufferError, match="detach"):
        engine.convert(SMALL, rgb, encoding="rgb8", out=out.requires_grad_())
    with pytest.raises(BufferError, match="layout"):
        engine.convert(SMALL, torch.ones(4, 4).to_sparse())


def test_four_axes_are_a_batch(engine):
    frames = noise(5, 40, 60, 3)[::-2, 3:]
    assert_same(engine.convert(SMALL, frames, encoding="rgb8"), expected(*frames))


def test_a_list_mixes_files_messages_and_padding(engine):
    bgr = noise(40, 60, 3)
    png, jpeg = (cv2.imencode(extension, bgr)[1] for extension in (".png", ".jpg"))
    fields = {"width": 50, "height": 40, "step": 180, "encoding": "bgr8", "is_bigendian": False}
    frames = [
        png.tobytes(),
        bytearray(jpeg),
        SimpleNamespace(format="png", data=png.ravel()),
        SimpleNamespace(**fields, data=array.array("B", bgr.tobytes())),
        None,
    ]
    rgb, decoded = bgr[..., ::-1], cv2.imdecode(jpeg, cv2.IMREAD_COLOR)[..., ::-1]
    tensor = engine.convert(SMALL, frames)
    assert_same(tensor, expected(rgb, decoded, rgb, rgb[:, :50], np.full_like(rgb, 114)))
    assert [letterbox.source_width for letterbox in tensor.letterboxes] == [60, 60, 60, 50, 0]


@pytest.mark.parametrize(
    ("frames", "encoding", "error", "message"),
    [
        (noise(4, 40, 60), "rgb8", ValueError, r"\(height, width, 3\) or \(3, height, width\)"),
        (noise(3, 40, 4), "rgb8", ValueError, r"the frame has \(3, 40, 4\)"),
        (noise(3, 40, 60), None, ValueError, "give encoding="),
        (noise(40, 60), "rgb8", ValueError, r"\(height, width, 3\)"),
        (noise(40, 60, 6), "rgb16", TypeError, "uint16"),
        (noise(40, 60), "nv12", ValueError, r"height \* 3 / 2"),
        (noise(60, 61), "nv12", ValueError, "width must be even"),
        (noise(0, 60, 3), "rgb8", ValueError, "none of them 0"),
        (noise(60), None, ValueError, "not a frame"),
        (noise(1, 20_000), None, ValueError, "outside the limits"),
        (np.zeros((4, 4, 3)), "rgb8", TypeError, "float64"),
        (noise(4, 4, 3), "rgb", ValueError, "^`encoding` is .*rgb8"),
        (3.5, None, TypeError, "type float"),
        (b"", None, ValueError, "neither JPEG nor PNG"),
        (b"\xff\xd8\xff", None, ValueError, "cannot be decoded"),
        ([], None, ValueError, "1 to 256"),
        ([None], None, ValueError, "1 to 256"),
        (noise(257, 2, 2, 1), None, ValueError, "1 to 256"),
        (
            SimpleNamespace(width=9, height=9, step=9, encoding="mono8", is_bigendian=0, data=bytes(5)),
            None,
            ValueError,
            "5 bytes",
        ),
    ],
)
def test_a_wrong_frame_is_a_clear_exception(engine, frames, encoding, error, message):
    with pytest.raises(error, match=message):
        engine.convert(SMALL, frames, encoding=encoding)


def test_a_doubtful_frame_warns_once(engine):
    recipe = Recipe(input_range=[0, 1])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            engine.convert(recipe, np.full((8, 8), 2, np.float32))
    assert [(warning.category, warning.filename) for warning in caught] == [(PreprocessingWarning, __file__)]
    assert "outside the `input_range`" in str(caught[0].message)


def test_a_bags_messages_give_the_hashes_of_the_offline_tool(engine, backend, tmp_path):
    rosbag2 = pytest.importorskip("rosbags.rosbag2")
    recordings = pytest.importorskip("support.recordings")
    of_rclpy = recordings.photograph_frames()
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": of_rclpy})
    settings = "--preset", "ultralytics", "-p", f"backend:={backend}", "--hashes-only"
    subprocess.run(["image_to_tensor", "convert", bag, "--output", tmp_path / "out", *settings], check=True)
    records = [json.loads(line) for line in (tmp_path / "out/frames.jsonl").read_text().splitlines()]
    with rosbag2.Reader(bag) as reader:
        of_rosbags = [recordings.TYPES.deserialize_cdr(data, it.msgtype) for it, _, data in reader.messages()]

    recipe = Recipe.load(tmp_path / "out/params.yaml")
    assert recipe == Recipe.preset("ultralytics")
    for message, record in zip(of_rclpy + of_rosbags, records * 2, strict=True):
        tensor = engine.convert(recipe, message)
        assert "sha256:" + hashlib.sha256(tensor.numpy()).hexdigest() == record["hash"]
        letterbox = json.loads(json.dumps(dataclasses.asdict(tensor.letterboxes[0])))
        assert letterbox == {**record["letterbox"], "tensor_width": 640, "tensor_height": 640, "frame": 0}
