"""`jpeg_decoder: nvjpeg`: nearly the exact decoder's pixels, the same refusals, and never a quiet stand-in."""

import io
import json

import image_to_tensor as itt
import numpy as np
import PIL.Image
import pytest
from image_to_tensor_client import to_numpy
from sensor_msgs.msg import CompressedImage

from support import recordings
from support.jpegs import END, KINDS, PLAIN, decode, encode, small, without_tables
from support.offline import digest, tool
from support.rig import header, noise

AS_STORED = {"resize_mode": "none", "layout": "nhwc", "color_order": "bgr", "dtype": "uint8"}
EXACT = itt.Recipe(**AS_STORED)
NVJPEG = itt.Recipe(jpeg_decoder="nvjpeg", **AS_STORED)


def pixels(engine, file, recipe=NVJPEG):
    """None, if the file is refused."""
    try:
        return engine.convert(recipe, file).numpy()[0]
    except ValueError:
        return None


def test_an_engine_on_the_cpu_refuses_it_by_name(ros, tmp_path):
    advice, file = "`jpeg_decoder` is nvjpeg, but the engine runs on the CPU", encode(noise(16, 16))
    with pytest.raises(ValueError, match=advice):
        itt.Engine(backend="cpu").convert(NVJPEG, file)
    (tmp_path / "a.jpg").write_bytes(file)
    result = tool("convert", tmp_path / "a.jpg", "-o", tmp_path / "out", "-pbackend:=cpu", "-pjpeg_decoder:=nvjpeg")
    assert result.returncode != 0 and advice in result.stderr
    node = ros.spawn_node(backend="cpu", jpeg_decoder="nvjpeg")
    assert ros.wait_for(lambda: node.status) and advice in node.log

    ros.start(backend="cpu")
    assert advice in ros.change(jpeg_decoder="nvjpeg").reason
    assert ros.change(width=32).successful


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
def test_its_pixels_are_near_the_exact_ones(engine, kind):
    files = [encode(rgb, kind) for rgb in recordings.photographs().values()]
    differences = [np.abs(pixels(engine, file).astype(int) - decode(file)) for file in files]
    everything = np.concatenate([it.ravel() for it in differences])
    print(f"{kind}: {everything.mean():.2f} levels on average, {everything.max()} at most")
    # It differs only in how it enlarges the chroma, and progressive files are left to the exact decoder.
    assert everything.any() == (kind in ("420", "422", "optimised", "restarts"))
    assert max(it.mean() for it in differences) < 2


@pytest.mark.gpu
def test_cameras_quirks_change_nothing_and_other_colour_spaces_are_exact(engine):
    whole = encode(small("coffee"), "422")
    for file in [without_tables(whole), whole[:-2], whole[:-2] + bytes(5000), whole + whole[2000:]]:
        np.testing.assert_array_equal(pixels(engine, file), pixels(engine, whole))
    PIL.Image.fromarray(small("coffee")).convert("CMYK").save(cmyk := io.BytesIO(), "JPEG")
    exact = pixels(engine, cmyk.getvalue(), EXACT)
    np.testing.assert_array_equal(pixels(engine, cmyk.getvalue()), exact)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["420", "restarts", "progressive"])
def test_damaged_files_are_refused_and_harm_no_later_one(engine, kind):
    # This one is long enough for several threads to check it.
    whole, rng = encode(recordings.photographs()["coffee"], kind), np.random.default_rng(0)
    expected = pixels(engine, whole)
    for cut in range(100, len(whole) - 10, len(whole) // 30):
        assert all(pixels(engine, whole[:cut] + ending) is None for ending in (b"", END, bytes(50_000)))
    refusals = 0
    for _ in range(300):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(2, damaged.size, 2)] = rng.integers(0, 256, 2)
        try:
            engine.convert(NVJPEG, damaged.tobytes())
        except ValueError as error:
            refusals += 1
            assert pixels(engine, damaged.tobytes(), EXACT) is None, error
    assert refusals > 30
    np.testing.assert_array_equal(pixels(engine, whole), expected)


@pytest.mark.gpu
def test_a_busy_stream_is_not_waited_for_and_its_pictures_are_kept(engine, torch):
    files, stream = [encode(small(name)) for name in ("coffee", "rocket", "motorcycle")], torch.cuda.Stream()
    expected = [pixels(engine, file) for file in files]
    # Allocating may wait for the GPU, so that is done first.
    engine.convert(NVJPEG, files)
    tensors = [torch.zeros((1, *it.shape), dtype=torch.uint8, device="cuda") for it in expected]
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(4_000_000_000)
    for file, tensor in zip(files, tensors, strict=True):
        engine.convert(NVJPEG, file, out=tensor, stream=stream)
    assert not stream.query()
    stream.synchronize()
    np.testing.assert_array_equal([tensor.cpu().numpy()[0] for tensor in tensors], expected)


@pytest.mark.gpu
def test_the_node_and_the_tool_give_pythons_bytes_and_a_camera_can_choose(ros, engine, tmp_path):
    file = encode(small("coffee"))
    expected = pixels(engine, file)
    (tmp_path / "a.jpg").write_bytes(file)
    tool("convert", tmp_path / "a.jpg", "-o", tmp_path / "out", "-pbackend:=cuda", "-pjpeg_decoder:=nvjpeg", *PLAIN)
    assert json.loads((tmp_path / "out/frames.jsonl").read_text())["hash"] == digest(expected.tobytes())
    assert "nvjpeg" in (tmp_path / "out/params.yaml").read_text()

    ros.start(*PLAIN, "-p", "camera1.jpeg_decoder:=nvjpeg", image_topics=["/a", "/b", "/c"])
    tensors, cameras = ros.collect(), [ros.camera(topic, CompressedImage) for topic in ("/a", "/b", "/c")]

    def send(stamp):
        for camera in cameras:
            camera.publish(CompressedImage(header=header(stamp), format="jpeg", data=file))

    ros.connect(send, tensors)
    send(2_000_000)
    np.testing.assert_array_equal(to_numpy(ros.wait_for(lambda: tensors)[0]), [decode(file), expected, decode(file)])
