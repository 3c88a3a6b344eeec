"""What only NVDEC can show. With `--backend cuda`, test_python_video.py runs on it too."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from random import Random

import numpy as np
import pytest
from image_to_tensor import Engine, GpuError, Recipe, VideoDecoder

from support import lenses, videos
from support.oracle import assert_same
from support.python_helpers import in_forked_child
from support.video_messages import message_of
from support.videos import CODECS, LIVE, REORDERED

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.filterwarnings("ignore:a packet gives no picture", "ignore:.*fork.*:DeprecationWarning"),
]

AS_IT_IS = Recipe(resize_mode="none", layout="nhwc", dtype="uint8")


def pictures_of(packets, decoder):
    return [picture for packet in packets for picture in decoder.decode(message_of(packet))] + decoder.finish()


def assert_right(engine, pictures, packets):
    sources = {packet.data: packet for packet in packets}
    for picture in pictures:
        assert_same(engine.convert(AS_IT_IS, picture).numpy()[0], sources[bytes(picture.packet.data)].rgb)


def test_each_stream_goes_to_nvdec_unless_only_ffmpeg_will_do(engine):
    streams = [
        (videos.encode("h264", REORDERED), True),
        (videos.encode("h264", count=3, size=(4112, 64)), False),
        (videos.encode("h264", count=3, size=(1920, 1080)), True),
        (videos.encode("h264", LIVE + ":qp=0", 3), False),
        (videos.encode("hevc", REORDERED), True),
        (videos.encode("hevc", count=3, size=(96, 64)), False),
        (videos.encode("hevc", count=3, size=(3840, 2160)), True),
        (videos.encode("hevc", LIVE + ":hash=1", 3), False),
    ]
    packets = [packet for stream, _ in streams * 2 for packet in stream]
    pictures = pictures_of(packets, VideoDecoder(engine))
    assert [it.is_on_gpu for it in pictures] == [is_on_gpu for stream, is_on_gpu in streams * 2 for _ in stream]
    assert_right(engine, pictures, packets)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"rectify": True, "rotate": 90},
        {"crop": [3, 5, 101, 77], "flip": "horizontal", "interpolation": "pillow_bicubic"},
        {"tile_size": [64, 64], "color_order": "gray"},
        {"input_percentiles": [1, 99]},
    ],
)
def test_a_picture_on_the_gpu_gives_the_cpus_tensor(engine, settings):
    recipe, info = Recipe(width=64, height=48, **settings), lenses.camera_info(154, 130)
    (packet,) = videos.encode("h264", LIVE + ":crop-rect=2,6,4,8", 1)
    message = message_of(packet, label="h264;yuv420p;mono8;mono8" if "input_percentiles" in settings else None)

    def tensor(engine):
        pictures = VideoDecoder(engine).decode(message)
        return engine.convert(recipe, pictures, camera_info=info if "rectify" in settings else None).numpy()

    assert_same(tensor(engine), tensor(Engine(backend="cpu")))


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("settings", [LIVE, REORDERED])
def test_a_cut_packet_gives_no_wrong_picture(engine, codec, settings):
    packets, random, decoder = videos.encode(codec, settings, 30, (640, 480)), Random(0), VideoDecoder(engine)
    for place in range(1, 17):
        data = packets[place].data
        damaged = list(packets)
        damaged[place] = packets[place]._replace(data=data[: random.randrange(len(data) // 2, len(data) - 4)])
        pictures = pictures_of(damaged, decoder)
        assert 10 <= len(pictures) < 30
        assert_right(engine, pictures, packets)


@pytest.mark.parametrize("is_another_engine", [False, True])
def test_a_dropped_picture_stays_until_a_busy_stream_has_read_it(engine, torch, is_another_engine):
    packets, decoder = videos.encode("h264"), VideoDecoder(engine)
    reader = Engine(backend="cuda") if is_another_engine else engine
    out = torch.zeros((10, 1, videos.HEIGHT, videos.WIDTH, 3), dtype=torch.uint8, device="cuda")
    # Loading a kernel or allocating may wait for the whole GPU, which would hide a missing wait of ours.
    for picture in pictures_of(packets[:12], decoder):
        reader.convert(AS_IT_IS, picture, out=out[0])
    decoder.decode(packets[0].data)
    gc.collect()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(2_000_000_000)
        for number in range(1, 10):
            reader.convert(AS_IT_IS, decoder.decode(packets[number].data), out=out[number], stream=stream)
    assert not stream.query()
    del decoder, picture
    pictures_of(packets[20:], VideoDecoder(engine))
    stream.synchronize()
    assert_same(out[1:, 0].cpu().numpy(), np.array([it.rgb for it in packets[1:10]]))


def test_cameras_decode_side_by_side(engine):
    streams = [videos.encode(codec, form, 40, (640, 480)) for codec in CODECS for form in (LIVE, REORDERED)] * 2
    with ThreadPoolExecutor(len(streams)) as threads:
        results = threads.map(lambda packets: pictures_of(packets * 3, VideoDecoder(engine)), streams)
        for pictures, packets in zip(results, streams, strict=True):
            assert len(pictures) == 120
            assert_right(engine, pictures, packets)


def test_decoders_leave_no_memory_behind(engine, torch):
    packets = videos.encode("h264", count=3, size=(1920, 1080))

    def free_megabytes_after(decoders):
        for _ in range(decoders):
            assert len(pictures_of(packets, VideoDecoder(engine))) == 3
        torch.cuda.synchronize()
        return torch.cuda.mem_get_info()[0] >> 20

    assert free_megabytes_after(2) - free_megabytes_after(30) < 100


def test_a_damaged_parameter_set_that_nothing_uses_costs_no_later_group(engine):
    packets, decoder = videos.encode("h264"), VideoDecoder(engine)
    pictures = [picture for packet in packets[:3] for picture in decoder.decode(message_of(packet))]
    decoder.decode(bytes.fromhex("00 00 01 68 11 ff 00 00 03 00 00 03 01 ff"))
    pictures += pictures_of(packets[3:], decoder)
    assert [it.packet.pts for it in pictures[-20:]] == list(range(20, 40))
    assert_right(engine, pictures, packets)


def test_ffmpeg_takes_over_when_the_gpu_runs_out_of_memory(engine, torch):
    packets, decoder = videos.encode("h264", count=10, size=(3840, 2160)), VideoDecoder(engine)
    pictures = decoder.decode(message_of(packets[0]))
    ballast = torch.empty(torch.cuda.mem_get_info()[0] - (40 << 20), dtype=torch.uint8, device="cuda")
    pictures += [picture for packet in packets[1:] + packets for picture in decoder.decode(message_of(packet))]
    del ballast
    torch.cuda.empty_cache()
    assert decoder.skipped and "out of memory" in decoder.why_on_cpu
    assert [(it.packet.pts, it.is_on_gpu) for it in pictures[-10:]] == [(number, False) for number in range(10)]
    assert_right(engine, pictures, packets)


def test_a_picture_on_the_gpu_is_refused_where_it_cannot_be_read(engine):
    decoder, (first, second) = VideoDecoder(engine), videos.encode("h264")[:2]
    (picture,) = decoder.decode(first.data)
    with pytest.raises(GpuError, match="runs on the CPU"):
        Engine(backend="cpu").convert(AS_IT_IS, picture)

    def use_both():
        with pytest.raises(GpuError, match="before a fork"):
            decoder.decode(second.data)
        with pytest.raises(GpuError, match="before a fork"):
            Engine(backend="cpu").convert(AS_IT_IS, picture)

    in_forked_child(use_both)


def test_nvdec_needs_no_ffmpeg():
    program = f"""
import image_to_tensor as it
print(it.VideoDecoder(it.Engine("cuda")).decode({videos.encode("hevc")[0].data!r})[0].is_on_gpu)"""
    environment = {**os.environ, "IMAGE_TO_TENSOR_LIBAVCODEC": "/no/libavcodec.so"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "True\n"
    assert "ok   NVDEC           decodes H.264 from " in subprocess.getoutput("image_to_tensor doctor")
