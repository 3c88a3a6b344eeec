"""A bag of numbered frames, and a conversion that checks every tensor of it."""

import shutil

import numpy as np
from mcap.writer import CompressionType, Writer

from support import oracle, recordings
from support.offline import checked_tool, contents, digest, records, tool
from support.rig import image, noise

SMALL = "-p", "width:=48", "-p", "height:=32"
FRAMES = [image(noise(120, 90, seed=n), stamp=n, frame_id='a "camera"') for n in range(40)]
# Each storage format, with each kind of compression that it has.
FORMS = [
    *(("mcap", compression) for compression in (None, "storage", "file", "message")),
    *(("sqlite3", compression) for compression in (None, "file", "message")),
]


def expected(frame):
    return oracle.letterbox(oracle.message_to_rgb(frame), 48, 32)[0]


def convert(folder, *arguments, frames=FRAMES, status=0):
    """Converts, and asserts that the results are right for as many of `frames` as came out.

    Returns that number and the log. A run that should fail has a damaged bag, so it gets the tool with overflow checks.
    """
    before = contents(folder)
    output = folder / "out"
    run = tool if status == 0 else checked_tool
    result = run("convert", *arguments, "--output", output, *SMALL)
    assert result.returncode == status, result.stderr
    lines = records(output)
    if status == 0:
        assert len(lines) == len(frames)
    for line in lines:
        frame = frames[line["index"]]
        oracle.assert_same(np.load(output / f"{line['index']:06}.npy"), expected(frame))
        assert line["hash"] == digest(expected(frame).tobytes())
        assert (line["stamp"]["sec"], line["frame_id"]) == (frame.header.stamp.sec, frame.header.frame_id)
    shutil.rmtree(output)
    assert contents(folder) == before
    return len(lines), result.stderr


def storage_file(bag):
    (file,) = [path for path in bag.iterdir() if path.name != "metadata.yaml"]
    return file


def serialized(frame):
    return bytes(recordings.serialize(frame, "sensor_msgs/msg/Image"))


def write_mcap(path, compression=CompressionType.NONE, frames=FRAMES, times=None, **options):
    """The publish times run backwards, so that they cannot pass for the log times."""
    with path.open("wb") as file:
        writer = Writer(file, chunk_size=100_000, compression=compression, **options)
        writer.start("ros2")
        schema = writer.register_schema("sensor_msgs/msg/Image", "ros2msg", b"")
        channel = writer.register_channel("/camera", "cdr", schema)
        for n, frame in enumerate(frames):
            writer.add_message(channel, times[n] if times else n, serialized(frame), len(frames) - n)
        writer.finish()
    return path
