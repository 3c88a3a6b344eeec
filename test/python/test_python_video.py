"""Which packets give pictures, and that those equal PyAV's and OpenCV's. Every way in shares this decoder."""

import functools
import itertools
import os
import subprocess
import sys
from random import Random

import cv2
import numpy as np
import pytest
from image_to_tensor import Engine, PreprocessingWarning, Recipe, VideoDecoder

from support import videos
from support.rig import image
from support.video_messages import KINDS, CompressedImage, CompressedVideo, FFMPEGPacket, message_of
from support.videos import BT601, CODECS, LIVE, REORDERED

pytestmark = pytest.mark.filterwarnings("ignore:a packet gives no picture")

FORMS = [
    *((codec, settings) for codec in CODECS for settings in (LIVE, REORDERED)),
    ("h264", "keyint=100:scenecut=0:bframes=0:cabac=0:8x8dct=0:ref=4:slices=3"),
    ("h264", "keyint=100:scenecut=0:bframes=8:b-adapt=0:b-pyramid=normal:cqm=jvt:aud=1:sar=7/5"),
    ("h264", "keyint=100:scenecut=0:bframes=2:b-pyramid=none:weightp=2"),
    ("h264", "keyint=1"),
    ("hevc", "keyint=12:scenecut=0:bframes=4:b-adapt=0:open-gop=0:hash=1:aud=1:sar=7\\:5"),
    ("hevc", "keyint=100:scenecut=0:bframes=7:b-adapt=0:temporal-layers=3:scaling-list=default:log2-max-poc-lsb=6"),
    ("hevc", "keyint=1"),
]


@pytest.fixture(scope="module", autouse=True)
def start_engine(request):
    """With `--backend cuda`, all of this runs on NVDEC. That is slow to open, so one decoder serves many streams."""
    global ENGINE, DECODER
    ENGINE = Engine(backend=request.config.getoption("backend"))
    DECODER = VideoDecoder(ENGINE)


def pictures_of(messages, decoder=None):
    decoder = decoder or VideoDecoder(ENGINE)
    return [picture for message in messages for picture in decoder.decode(message)] + decoder.finish()


@functools.cache
def as_it_is(yuv_matrix):
    return Recipe(resize_mode="none", layout="nhwc", dtype="uint8", yuv_matrix=yuv_matrix)


def pixels(picture, yuv_matrix="auto"):
    return ENGINE.convert(as_it_is(yuv_matrix), picture).numpy()[0]


def decoded(packets, kind=CompressedVideo, seconds=None):
    """The numbers of the pictures that come out. Each must be right, and every other packet be counted."""
    messages = [message_of(it, kind, seconds=seconds and seconds[place]) for place, it in enumerate(packets)]
    skipped, sources = DECODER.skipped, {id(message): it for message, it in zip(messages, packets, strict=True)}
    numbers = []
    for picture in pictures_of(messages, DECODER):
        source = sources[id(picture.packet)]
        assert np.array_equal(pixels(picture), source.rgb), (source.number, [it.number for it in packets])
        numbers.append(source.number)
    assert len(numbers) + DECODER.skipped - skipped == len(packets)
    return numbers


@pytest.mark.parametrize(("codec", "settings"), FORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_whole_stream_gives_every_picture_in_order(codec, settings, kind):
    assert decoded(videos.encode(codec, settings + BT601, 80, (162, 146)), kind) == list(range(80))


@pytest.mark.parametrize("codec", CODECS)
def test_without_b_frames_each_packet_gives_its_picture_at_once(codec):
    decoder = VideoDecoder(ENGINE)
    for packet in videos.encode(codec):
        (picture,) = decoder.decode(packet.data)
        assert picture.packet is packet.data and (picture.width, picture.height) == videos.SIZE


def test_h264_that_does_not_say_how_it_is_reordered_is_not_held_back():
    decoder = VideoDecoder(ENGINE)
    # The encoder is ready for B-frames, and has no room for one.
    for packet in map(videos.without_vui, videos.encode("h264", "keyint=2:scenecut=0:bframes=1:qp=20")):
        (picture,) = decoder.decode(packet.data)
        assert np.array_equal(pixels(picture), packet.rgb)
    # FFmpeg finds out about B-frames by trial, which may cost it some pictures of the first group.
    numbers = decoded(list(map(videos.without_vui, videos.encode("h264", REORDERED))))
    assert numbers[-30:] == list(range(10, 40))


@pytest.mark.parametrize(
    ("codec", "settings"), [("h264", ":crop-rect=2,6,4,8"), ("hevc", ":display-window=2,6,4,8"), ("h264", ":qp=0")]
)
def test_crops_and_lossless_pictures_are_exact(codec, settings):
    assert decoded(videos.encode(codec, LIVE + settings, 12)) == list(range(12))


@pytest.mark.parametrize(("codec", "settings"), FORMS)
@pytest.mark.parametrize("kind", [FFMPEGPacket, CompressedVideo])
def test_no_burst_of_losses_gives_a_wrong_picture(codec, settings, kind):
    """Bursts as long as a group, or as the headers' counters, leave headers that fit."""
    packets = videos.encode(codec, settings, 80)
    for start in 2, 3, 7, 10, 11, 14:
        for length in range(1, 66, 1 if start in (3, 11) else 5):
            decoded(packets[:start] + packets[start + length :][:5], kind)


@pytest.mark.parametrize(
    ("codec", "length", "settings"),
    [
        *(("h264", length, "bframes=0") for length in (17, 30, 33, 50)),
        *(("h264", length, "bframes=3:b-adapt=0") for length in (32, 33, 34, 64)),
        ("h264", 33, "bframes=1:b-adapt=0"),
        ("hevc", 65, "bframes=0:open-gop=0:log2-max-poc-lsb=6"),
        ("hevc", 68, "bframes=3:b-adapt=0:open-gop=0:log2-max-poc-lsb=6"),
    ],
)
def test_a_key_frame_that_is_lost_where_the_numbers_wrap_gives_no_wrong_picture(codec, length, settings):
    packets = videos.encode(codec, f"keyint={length}:scenecut=0:{settings}", length + 25)
    for before, after in itertools.product([0, 1, 2, 7], [1, 2, 3, 7, 14]):
        places = [*range(length - before), *range(length + after, length + after + 10)]
        left, on_arrival = [packets[place] for place in places], [100 + place / 30 for place in places]
        for kind, seconds in (FFMPEGPacket, None), (CompressedVideo, None), (CompressedVideo, on_arrival):
            decoded(left, kind, seconds)


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("burst", [2, 4, 7])
def test_stamps_that_come_in_bursts_cost_nothing_once_the_key_frames_are_regular(codec, burst):
    packets = videos.encode(codec, "keyint=30:scenecut=0:bframes=0:open-gop=0", 150)

    def numbers(packets):
        return decoded(packets, seconds=[100 + (it.number - it.number % burst * 0.99) / 30 for it in packets])

    assert set(numbers(packets)) >= set(range(60, 150))
    for start, length in (70, 30), (70, 16), (80, 14), (89, 14):
        assert not set(numbers(packets[:start] + packets[start + length :])) & set(range(start, 90))


def test_without_stamps_a_key_frame_is_missed_when_it_is_overdue():
    packets = videos.encode("h264", "keyint=17:scenecut=0:bframes=0", 80)
    assert decoded(packets[:51] + packets[52:], seconds=[0] * 79) == [*range(51), *range(68, 80)]


@pytest.mark.parametrize("codec", CODECS)
def test_a_key_frame_may_be_sent_several_times(codec):
    packets = videos.encode(codec)
    assert decoded(packets[:1] * 3 + packets) == [0, 0, 0, *range(40)]


@pytest.mark.parametrize("codec", CODECS)
def test_a_counter_shows_a_loss_from_the_first_packet_on_and_after_another(codec):
    packets = videos.encode(codec)
    assert decoded(packets[:1] + packets[11:], FFMPEGPacket) == [0, *range(20, 40)]
    left = packets[:8] + packets[9:11] + packets[21:]
    assert decoded(left, FFMPEGPacket, [0] * len(left)) == [*range(8), 10, *range(30, 40)]


@pytest.mark.parametrize("codec", CODECS)
def test_skipped_frames_do_not_hide_a_key_frame_that_is_lost_out_of_turn(codec):
    packets = videos.encode(codec, "keyint=30:scenecut=0:bframes=0:open-gop=0", 95)
    restarted = [it._replace(number=it.number + 95) for it in packets[5:30]]
    left = packets + restarted
    seconds = [it.seconds + ((it.number > 80) + (it.number > 85)) / 30 for it in left]
    assert max(decoded(left, seconds=seconds)) == 94


@pytest.mark.parametrize("codec", CODECS)
def test_a_rate_that_has_risen_hides_no_loss(codec):
    packets = videos.encode(codec, LIVE + ":open-gop=0", 70)
    left = packets[:47] + packets[57:]
    seconds = [it.seconds + min(it.number, 40) / 15 for it in left]
    assert decoded(left, seconds=seconds) == [*range(47), *range(60, 70)]


def test_a_pause_that_may_hide_a_loss_is_named():
    messages = [message_of(it, CompressedVideo, seconds=it.seconds + (it.number > 14)) for it in videos.encode("h264")]
    with pytest.warns(PreprocessingWarning, match="the stamps before it have a gap"):
        assert len(pictures_of(messages)) == 35


def test_a_new_stream_may_have_fewer_slices():
    sliced = videos.encode("hevc", LIVE + ":slices=2:ctu=32", size=(256, 160))
    assert decoded(sliced + videos.encode("hevc")) == list(range(40)) * 2


@pytest.mark.parametrize(("codec", "settings"), FORMS)
def test_seeded_losses_repeats_and_reorderings_give_no_wrong_picture(codec, settings):
    for seed in range(25):
        random, packets = Random(seed), list(videos.encode(codec, settings, 80))
        for _ in range(random.randint(1, 6)):
            place = random.randrange(2, len(packets))
            other = min(max(2, place + random.choice([-20, -10, -3, -2, -1, 0, 1, 2, 3, 10])), len(packets) - 1)
            match random.choice(["lose", "repeat", "move"]):
                case "lose":
                    del packets[place : place + random.choice([1, 1, 2, 5, 10])]
                case "repeat":
                    packets.insert(other, packets[place])
                case "move":
                    packets.insert(other, packets.pop(place))
        decoded(packets[random.choice([0, 0, 5]) :], random.choice([FFMPEGPacket, CompressedVideo]))


@pytest.mark.parametrize("codec", CODECS)
def test_a_loss_costs_only_the_rest_of_its_group(codec):
    packets = videos.encode(codec)
    assert decoded(packets[3:14] + packets[15:]) == [*range(10, 14), *range(20, 40)]
    decoder = VideoDecoder(ENGINE)
    with pytest.warns(PreprocessingWarning) as warnings:
        pictures_of([it.data for it in packets[3:14] + packets[15:]], decoder)
    assert ["first key frame" in str(it.message) for it in warnings] == [True, False]
    assert "missing" in str(warnings[1].message) and warnings[1].filename == __file__


def test_joining_an_open_group_skips_only_its_leading_pictures():
    packets = videos.encode("hevc", REORDERED)
    start = next(place for place, it in enumerate(packets) if it.is_key and it.number == 20)
    assert packets[start + 1].number < 20
    assert decoded(packets[start - 2 :]) == list(range(20, 40))


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("settings", [LIVE, REORDERED])
def test_a_cameras_own_timing_is_no_loss(codec, settings):
    packets, random = videos.encode(codec, settings), Random(0)
    jittered = [it.seconds + random.uniform(-0.004, 0.004) for it in packets]
    with_skipped_frames = [it.seconds + (it.number + 4) // 15 / 30 for it in packets]
    on_arrival = [100 + place / 30 for place in range(40)]
    for seconds in jittered, with_skipped_frames, on_arrival, [1.0] * 40:
        assert decoded(packets, seconds=seconds) == list(range(40))
    # ffmpeg_image_transport counts its pictures, so its camera may pause at will.
    assert decoded(packets, FFMPEGPacket, [100 + it.number**3 for it in packets]) == list(range(40))


def test_the_size_and_the_codec_may_change_and_a_bag_may_loop():
    streams = [
        videos.encode("h264", REORDERED),
        videos.encode("h264", size=(144, 176)),
        videos.encode("hevc", REORDERED),
    ]
    assert decoded([packet for stream in streams * 2 for packet in stream]) == list(range(40)) * 6
    from_mid_group = videos.encode("h264")[5:35]
    assert decoded(from_mid_group * 2) == list(range(10, 35)) * 2


@pytest.mark.parametrize("codec", CODECS)
def test_parameter_sets_may_come_once_and_by_themselves(codec):
    def is_slice(unit):
        return unit[3] & 31 in (1, 5) if codec == "h264" else unit[3] >> 1 < 32

    packets = videos.encode(codec)
    sets = [unit for unit in videos.units(packets[0].data) if not is_slice(unit)]
    slices = [b"".join(filter(is_slice, videos.units(it.data))) for it in packets[5:]]
    decoder = VideoDecoder(ENGINE)
    assert np.array_equal([pixels(it) for it in pictures_of(sets + slices, decoder)], [it.rgb for it in packets[10:]])
    assert decoder.skipped == 5


def with_damage(packets, place, data):
    return [*packets[:place], packets[place]._replace(data=data), *packets[place + 1 :]]


@pytest.mark.parametrize("settings", [LIVE, REORDERED])
@pytest.mark.parametrize(("codec", "extra"), [("h264", ":slices=3"), ("hevc", ":slices=2:ctu=32:hash=1")])
def test_a_missing_slice_or_a_cut_spoils_no_picture(codec, extra, settings):
    packets = videos.encode(codec, settings + extra + ":qp=20", size=(256, 160))
    for place in range(10, 17):
        units = videos.units(packets[place].data)
        last = len(units) - (2 if codec == "hevc" else 1)
        for index, kept in (last, 0), (last - 1, 0), (last, len(units[last]) // 2):
            data = b"".join([*units[:index], units[index][:kept], *units[index + 1 :]])
            numbers = decoded(with_damage(packets[:30], place, data))
            assert packets[place].number not in numbers and {0, 1, 2, 20, 21} <= set(numbers)


def test_a_checksum_shows_every_flipped_bit_that_matters():
    packets, random = videos.encode("hevc", REORDERED + ":hash=1", 20), Random(0)
    for _ in range(100):
        place = random.randrange(1, 15)
        data = bytearray(packets[place].data)
        data[random.randrange(len(data) - len(videos.units(data)[-1]))] ^= 1 << random.randrange(8)
        if not packets[place].is_key:
            decoded(with_damage(packets, place, bytes(data)))


def test_a_packet_that_has_lost_its_checksum_counts_as_cut():
    packets = videos.encode("hevc", LIVE + ":hash=1", 20)
    for place in 2, 7, 10:
        cut = packets[place].data[: -len(videos.units(packets[place].data)[-1])]
        assert decoded(with_damage(packets, place, cut)) == [*range(place), *range(10, 20 if place < 10 else 10)]


@pytest.mark.parametrize("codec", CODECS)
def test_garbage_never_stops_the_decoder(codec):
    packets, random, decoder = videos.encode(codec, REORDERED), Random(0), VideoDecoder(ENGINE)
    for _ in range(300):
        for packet in packets[:4]:
            data = bytearray(packet.data[: random.choice([random.randrange(100), 10**6])])
            for _ in range(random.randrange(3) if data else 0):
                data[random.randrange(min(len(data), 100))] = random.randrange(256)
            try:
                decoder.decode(data)
            except ValueError as error:
                assert "the video cannot be read" in str(error)
    pictures = pictures_of([it.data for it in packets], decoder)
    assert np.array_equal(list(map(pixels, pictures[-30:])), [it.rgb for it in videos.shown(packets)[10:]])


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize(
    ("matrix", "is_full", "expected"),
    [
        ("bt709", False, "bt709"),
        ("bt709", True, "bt709_full"),
        ("bt470bg", True, "bt601_full"),
        (None, True, "bt601_full"),
    ],
)
def test_colour_follows_the_tags_unless_it_is_set(codec, matrix, is_full, expected):
    full_range = {"h264": ":fullrange=on", "hevc": ":range=full"}[codec] * is_full
    (packet,) = videos.encode(codec, LIVE + full_range + (f":colormatrix={matrix}" if matrix else ""), 1)
    (picture,) = pictures_of([message_of(packet, CompressedImage)])
    raw = image(packet.planes, "i420", height=videos.HEIGHT)
    assert np.array_equal(pixels(picture), pixels(raw, expected))
    assert not np.array_equal(pixels(picture), packet.rgb)
    assert np.array_equal(pixels(picture, "bt601"), packet.rgb)


def test_colour_that_is_in_doubt_is_refused_until_it_is_set():
    (packet,) = videos.encode("h264", count=1)
    isaac, depthai = message_of(packet, CompressedImage), message_of(packet)
    depthai.pts = 100 * 10**9
    wide = videos.encode("hevc", LIVE + ":colormatrix=bt2020nc", 1)[0]
    for message, source, cause in (isaac, packet, "0..255"), (depthai, packet, "0..255"), (wide.data, wide, "BT.2020"):
        (picture,) = pictures_of([message])
        with pytest.raises(ValueError, match=f"{cause}.*`yuv_matrix`"):
            pixels(picture)
        assert np.array_equal(pixels(picture, "bt601"), source.rgb)


@pytest.mark.parametrize(
    ("label", "code"),
    [
        ("h264;yuv420p;mono8;mono8", cv2.COLOR_GRAY2RGB),
        ("h264;yuv420p;bayer_rggb8;bayer_rggb8", cv2.COLOR_BayerBG2RGB),
        ("h264;yuv420p;mono8;bayer_grbg8", cv2.COLOR_BayerGB2RGB),
        ("h264;yuv420p;bgr8;bayer_rggb8", None),
    ],
)
def test_the_luma_may_hold_grey_or_a_mosaic(label, code):
    (packet,) = videos.encode("h264", count=1)
    (picture,) = pictures_of([message_of(packet, label=label)])
    assert np.array_equal(
        pixels(picture), packet.rgb if code is None else cv2.cvtColor(packet.planes[: videos.HEIGHT], code)
    )


@pytest.mark.parametrize(
    ("codec", "settings", "pixel_format", "name"),
    [
        ("h264", LIVE, "yuv420p10le", "H.264 High 10, in 10-bit 4:2:0"),
        ("h264", LIVE, "yuv422p", "H.264 High 4:2:2, in 8-bit 4:2:2"),
        ("h264", LIVE, "yuv444p", "H.264 High 4:4:4"),
        ("h264", LIVE + ":interlaced=1", "yuv420p", "interlaced"),
        ("hevc", LIVE, "yuv420p10le", "H.265 Main 10"),
        ("hevc", LIVE, "gray", "range extensions, in 8-bit 4:0:0"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(codec, settings, pixel_format, name):
    decoder = VideoDecoder(ENGINE)
    for packet in videos.encode(codec, settings, 2, pixel_format=pixel_format):
        with pytest.raises(ValueError, match=name):
            decoder.decode(packet.data)
    assert len(pictures_of([it.data for it in videos.encode(codec)], decoder)) == 40


@pytest.mark.parametrize("kind", [FFMPEGPacket, CompressedVideo])
def test_a_picture_stacks_only_with_depth_that_is_aligned_to_it(kind):
    (packet,) = videos.encode("h264", count=1)
    (picture,) = pictures_of([message_of(packet, kind, frame_id="color")])
    depth = np.full(videos.SIZE[::-1], 1000, np.uint16)
    cameras = {"image_topics": ["a", "b"], "camera1.input_encoding": "depth16"}
    recipe = Recipe(resize_mode="none", layout="nhwc", stack="channels", **cameras)
    found = ENGINE.convert(recipe, [picture, image(depth, "16UC1", frame_id="color")]).numpy()[0]
    assert np.array_equal(found, np.dstack([packet.rgb, depth / 1000]))
    with pytest.raises(ValueError, match='its frame_id is "depth"'):
        ENGINE.convert(recipe, [picture, image(depth, "16UC1", frame_id="depth")])


def test_mistakes_name_their_fix():
    first, second = videos.encode("h264")[:2]
    with pytest.raises(ValueError, match="several pictures"):
        VideoDecoder(ENGINE).decode(first.data + second.data)
    with pytest.raises(ValueError, match=r'"av1" packets lack start codes'):
        VideoDecoder(ENGINE).decode(message_of(first._replace(data=b"\x12\x00\x0a"), CompressedVideo, "av1"))
    with pytest.raises(ValueError, match="give it to a VideoDecoder"):
        pixels(message_of(first, CompressedImage))
    with pytest.raises(TypeError, match="give bytes, or an FFMPEGPacket"):
        VideoDecoder(ENGINE).decode("video.h264")
    with pytest.raises(TypeError, match="give an Engine"):
        VideoDecoder("cuda")


def test_a_missing_library_is_named():
    program = f"import image_to_tensor as it; it.VideoDecoder().decode({videos.encode('h264')[0].data!r})"
    environment = {**os.environ, "IMAGE_TO_TENSOR_LIBAVCODEC": "/no/libavcodec.so"}
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert "RuntimeError: video needs FFmpeg's libavcodec" in result.stderr and "/no/libavcodec.so" in result.stderr
