"""The offline tool on bags that `rosbags` and `mcap` wrote, and on input that it cannot convert."""

import shutil

import pytest
from mcap.writer import CompressionType

from support import recordings
from support.bags import FORMS, FRAMES, convert, storage_file, write_mcap
from support.offline import tool
from support.rig import image, noise


@pytest.mark.parametrize(("storage", "compression"), FORMS)
def test_every_form_of_bag_gives_the_same_tensors(tmp_path, storage, compression):
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": FRAMES}, storage, compression).rename(
        tmp_path / "my bag?#%"
    )
    convert(tmp_path, bag)
    convert(tmp_path, storage_file(bag), "--topic", "camera")
    (bag / "metadata.yaml").unlink()
    convert(tmp_path, bag)


def test_lz4_chunks(tmp_path):
    convert(tmp_path, write_mcap(tmp_path / "bag.mcap", CompressionType.LZ4))


def test_a_bad_frame_is_named_and_the_others_are_written(tmp_path):
    frames = [FRAMES[0], image(noise(8, 8), height=80), FRAMES[2]]
    count, log = convert(tmp_path, recordings.write_bag(tmp_path / "bag", {"/camera": frames}), frames=frames, status=1)
    assert count == 2
    assert "frame 1 " in log
    assert "192 bytes" in log


def test_what_cannot_be_converted_is_explained(tmp_path):
    two = {"/left": FRAMES[:1], "/right/compressed": [recordings.compressed(noise(8, 8), ".png", "png")]}
    bag = recordings.write_bag(tmp_path / "bag", two)
    (tmp_path / "old.bag").write_bytes(b"#ROSBAG V2.0\n")
    (tmp_path / "empty").mkdir()
    (tmp_path / "two").mkdir()
    for name in "monday.mcap", "friday.mcap":
        shutil.copy(storage_file(bag), tmp_path / "two" / name)
    refusals = [
        ([bag], ["--topic", "/left", "/right/compressed"]),
        ([bag, "--topic", "/middle"], ["no image topic /middle", "/left"]),
        ([tmp_path / "old.bag"], ["ROS 1", "rosbags-convert"]),
        ([tmp_path / "empty"], ["no .mcap or .db3"]),
        ([tmp_path / "two"], ["not parts of one recording"]),
        ([tmp_path / "absent"], ["absent", "No such file"]),
    ]
    for arguments, advice in refusals:
        result = tool("convert", *arguments, "--output", tmp_path / "out")
        assert result.returncode == 2
        assert all(words in result.stderr for words in advice), result.stderr
    assert not (tmp_path / "out").exists()
    assert tool("convert", bag, "--topic", "/right/compressed", "--output", tmp_path / "out").returncode == 0
