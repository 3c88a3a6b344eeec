"""JPEG through the engine of either back end: OpenCV's pixels, and the CPU's refusals."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import image_to_tensor as itt
import numpy as np
import PIL.Image
import pytest
from image_to_tensor_client import to_numpy
from sensor_msgs.msg import CompressedImage

from support import recordings
from support.jpegs import END, KINDS, PLAIN, decode, encode, small, without_tables
from support.offline import digest, tool
from support.rig import header

AS_STORED = itt.Recipe(resize_mode="none", layout="nhwc", color_order="bgr", dtype="uint8")


def pixels(engine, file):
    """The message, if the file is refused."""
    try:
        return engine.convert(AS_STORED, file).numpy()[0].tobytes()
    except ValueError as refusal:
        return str(refusal)


@pytest.mark.parametrize("kind", KINDS)
def test_photographs_have_opencvs_pixels(engine, kind):
    for rgb in recordings.photographs().values():
        file = encode(rgb, kind)
        assert pixels(engine, file) == decode(file).tobytes()


def test_a_batch_may_mix_kinds_quirks_and_raw_frames(engine):
    whole, recipe = encode(small("coffee"), "422"), itt.Recipe(width=96, height=64)
    PIL.Image.fromarray(small("rocket")).convert("CMYK").save(cmyk := io.BytesIO(), "JPEG")
    files = [encode(small("motorcycle"), kind) for kind in KINDS]
    files += [without_tables(whole), whole[:-2], whole[:-2] + bytes(5000), whole + whole[2000:], cmyk.getvalue()]
    files += [encode(recordings.photographs()["chelsea"]), decode(whole)[..., 0].copy()]
    expected = [itt.Engine(backend="cpu").convert(recipe, file).numpy()[0] for file in files]
    np.testing.assert_array_equal(engine.convert(recipe, files).numpy(), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["420", "restarts", "progressive"])
def test_damaged_files_get_the_cpus_verdict(engine, kind):
    whole, rng = encode(recordings.photographs()["coffee"], kind), np.random.default_rng(0)
    cuts = range(100, len(whole) - 10, len(whole) // 30)
    files = [whole[:cut] + ending for cut in cuts for ending in (b"", END, bytes(50_000))]
    for _ in range(200):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(2, damaged.size, 2)] = rng.integers(0, 256, 2)
        files.append(damaged.tobytes())
    cpu = itt.Engine(backend="cpu")
    for file in [*files, whole]:
        assert pixels(engine, file) == pixels(cpu, file)


@pytest.mark.gpu
def test_threads_decode_side_by_side(engine):
    files = [encode(rgb) for rgb in recordings.photographs().values()]
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda file: pixels(engine, file), files * 20))
    assert found == [decode(file).tobytes() for file in files] * 20


@pytest.mark.gpu
def test_a_busy_stream_is_not_waited_for_and_its_files_are_kept(engine, torch):
    files, stream = [encode(small(name)) for name in ("coffee", "rocket", "motorcycle")], torch.cuda.Stream()
    # Allocating may wait for the GPU, so that is done first.
    engine.convert(AS_STORED, files)
    tensors = [torch.zeros((1, *decode(file).shape), dtype=torch.uint8, device="cuda") for file in files]
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(4_000_000_000)
    for file, tensor in zip(files, tensors, strict=True):
        engine.convert(AS_STORED, file, out=tensor, stream=stream)
    assert not stream.query()
    stream.synchronize()
    np.testing.assert_array_equal([tensor.cpu().numpy()[0] for tensor in tensors], [decode(file) for file in files])


def test_the_tool_and_a_rig_give_opencvs_pixels_and_load_a_file_that_names_a_decoder(ros, backend, tmp_path):
    files = [encode(small("coffee"), kind) for kind in ("420", "restarts", "progressive")]
    expected = [decode(file) for file in files]
    stored = tmp_path / "stored.yaml"
    stored.write_text("/**:\n  ros__parameters:\n    jpeg_decoder: exact\n    camera1:\n      jpeg_decoder: nvjpeg\n")
    paths = [tmp_path / f"{number}.jpg" for number in range(3)]
    for path, file in zip(paths, files, strict=True):
        path.write_bytes(file)
    result = tool("convert", *paths, "-o", tmp_path / "out", f"-pbackend:={backend}", "--params-file", stored, *PLAIN)
    assert result.stderr.count("has no effect") == 1 and "remove `camera1.jpeg_decoder`" in result.stderr
    lines = (tmp_path / "out/frames.jsonl").read_text().splitlines()
    assert [json.loads(line)["hash"] for line in lines] == [digest(it.tobytes()) for it in expected]

    ros.start(*PLAIN, "--params-file", stored, image_topics=["/a", "/b", "/c"])
    tensors, cameras = ros.collect(), [ros.camera(topic, CompressedImage) for topic in ("/a", "/b", "/c")]

    def send(stamp):
        for camera, file in zip(cameras, files, strict=True):
            camera.publish(CompressedImage(header=header(stamp), format="jpeg", data=file))

    ros.connect(send, tensors)
    send(2_000_000)
    np.testing.assert_array_equal(to_numpy(ros.wait_for(lambda: tensors)[0]), expected)
