"""What `convert` writes and replaces, and what `check` makes of it."""

import json
import os
import resource
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest

from support import REPOSITORY, oracle, recordings
from support.bags import FRAMES, SMALL, expected, storage_file
from support.offline import contents, records, tool
from support.rig import image, noise

BAD = image(noise(8, 8), height=80)
HIDDEN = ".image_to_tensor.partial"
# Version 0.1.0 wrote `results` with `convert bag.mcap --previews -p width:=8 -p height:=6`. Frame 1 is bad.
RELEASED = REPOSITORY / "test/released"


def test_earlier_results_are_replaced_only_on_request(tmp_path):
    long, short = (recordings.write_bag(tmp_path / f"bag{n}", {"/camera": FRAMES[:n]}) for n in (3, 1))
    output = tmp_path / "out"
    assert tool("convert", long, "--output", output, "--previews", "--preset", "yolox_legacy", *SMALL).returncode == 0
    np.testing.assert_array_equal(
        oracle.nchw(cv2.imread(output / "000002.preview.png")[..., ::-1]), expected(FRAMES[2])
    )
    (output / "notes.txt").write_text("mine")
    before = contents(output)
    assert "--overwrite" in tool("convert", short, "--output", output).stderr
    assert (
        "replace the input" in tool("convert", output / "000000.preview.png", "--output", output, "--overwrite").stderr
    )
    own = "--params-file", output / "params.yaml", "-p", "width:=9"
    assert "replace the input" in tool("convert", short, "--output", output, "--overwrite", *own).stderr
    assert contents(output) == before
    assert tool("convert", short, "--output", output, "--overwrite", "--hashes-only").returncode == 0
    assert sorted(path.name for path in output.iterdir()) == ["frames.jsonl", "notes.txt", "params.yaml"]


def test_check_names_the_differences(tmp_path):
    def check(frames, *settings):
        shutil.rmtree(tmp_path / "bag", ignore_errors=True)
        bag = recordings.write_bag(tmp_path / "bag", {"/camera": frames})
        result = tool("check", bag, "--expect", tmp_path / "frames.jsonl", *settings)
        return result.returncode, result.stdout + result.stderr

    recorded = "--params-file", tmp_path / "params.yaml"
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": FRAMES[:3]})
    assert tool("convert", bag, "--output", tmp_path, "--hashes-only", "--preset", "yolox", *SMALL).returncode == 0
    assert check(FRAMES[:3], *recorded)[0] == 0
    changed = image(noise(120, 90, seed=9), stamp=1, frame_id=FRAMES[1].header.frame_id)
    differences = [
        (check([FRAMES[0], changed, FRAMES[2]], *recorded), ["frame 1 ", "hash is"]),
        (check(FRAMES[:2], *recorded), ["frame 2 ", "is missing"]),
        (check([FRAMES[0], BAD, FRAMES[2]], *recorded), ["frame 1 ", "is missing"]),
        (check(FRAMES[:4], *recorded), ["frame 3 ", "is extra"]),
        (check(FRAMES[:3]), ["shape is [1,3,640,640]", "letterbox.content_width", '`color_order` is "rgb", but "bgr"']),
    ]
    for (status, text), advice in differences:
        assert status == 1
        assert all(words in text for words in advice), text

    lines = tmp_path / "frames.jsonl"
    lines.write_bytes(b"\xef\xbb\xbf" + lines.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert check(FRAMES[:3], *recorded)[0] == 0
    lines.write_text("")
    assert check([BAD])[0] == 1
    lines.write_text("<<<<<<< HEAD\n")
    assert check(FRAMES[:3])[0] == 2


def bag_of(folder, frames):
    shutil.rmtree(folder / "bag", ignore_errors=True)
    return recordings.write_bag(folder / "bag", {"/camera": frames})


def overwrite(source, output, *arguments, **options):
    return tool("convert", source, "--output", output, "--overwrite", *SMALL, *arguments, **options)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def output(tmp_path):
    """A folder with the results of three frames."""
    assert overwrite(bag_of(tmp_path, FRAMES[:3]), tmp_path / "out", "--previews").returncode == 0
    return tmp_path / "out"


def test_a_frame_that_was_bad_is_expected_to_be_bad_again(tmp_path):
    recorded = [BAD, FRAMES[0], BAD, FRAMES[1], BAD, BAD]
    assert overwrite(bag_of(tmp_path, recorded), tmp_path / "out").returncode == 1
    skipped = (tmp_path / "out" / "skipped.jsonl").read_text().splitlines()
    assert [json.loads(line)["index"] for line in skipped] == [0, 2, 4, 5]
    cases = [
        (recorded, 0, "2 frames match"),
        (recorded + [BAD] * 30, 1, "frame 6 is extra"),
        (recorded[:5], 1, "frame 5 is missing"),
        ([*recorded[:5], FRAMES[2]], 1, "is extra"),
    ]
    for frames, status, words in cases:
        result = tool("check", bag_of(tmp_path, frames), "--expect", tmp_path / "out" / "frames.jsonl", *SMALL)
        assert (result.returncode, words in result.stdout) == (status, True), result.stdout
    assert overwrite(bag_of(tmp_path, FRAMES[:1]), tmp_path / "out").returncode == 0
    assert names(tmp_path / "out") == ["000000.npy", "frames.jsonl", "params.yaml"]


def test_check_fails_on_a_damaged_bag_whose_frames_match(tmp_path):
    file = storage_file(bag_of(tmp_path, FRAMES))
    os.truncate(file, file.stat().st_size // 2)
    assert overwrite(file, tmp_path / "out").returncode == 1
    result = tool("check", file, "--expect", tmp_path / "out" / "frames.jsonl", *SMALL)
    assert result.returncode == 1
    assert "damaged" in result.stdout


def test_check_does_not_read_an_endless_line(tmp_path):
    result = tool("check", bag_of(tmp_path, FRAMES[:1]), "--expect", "/dev/zero")
    assert result.returncode == 2
    assert "line 1" in result.stderr


def test_released_results_still_match_and_are_written_alike(tmp_path):
    bag, results = RELEASED / "bag.mcap", RELEASED / "results"
    settings = "--params-file", results / "params.yaml"
    result = tool("check", bag, "--expect", results / "frames.jsonl", *settings)
    assert (result.returncode, result.stdout.split()[0]) == (0, "3")
    assert tool("convert", bag, "--output", tmp_path, "--previews", *settings).returncode == 1
    for name in set(names(results)) - {"params.yaml"}:
        assert (tmp_path / name).read_bytes() == (results / name).read_bytes(), name


def test_released_regions_and_skipped_frames_still_match():
    """Commit 8bf642b wrote these. Frame 1 has 12 bits, which its `params.yaml` reads as 16, and frame 2 is bad."""
    bag, results = RELEASED / "regions/bag.mcap", RELEASED / "regions/results"
    result = tool("check", bag, "--expect", results / "frames.jsonl", "--params-file", results / "params.yaml")
    assert (result.returncode, result.stdout.split()[0]) == (0, "2")


@pytest.mark.parametrize("left_out", [[], ["*.png"], ["*.png", "*.npy"]])
def test_released_results_are_replaced(tmp_path, left_out):
    output = shutil.copytree(RELEASED / "results", tmp_path / "out", ignore=shutil.ignore_patterns(*left_out))
    assert overwrite(bag_of(tmp_path, FRAMES[:1]), output).returncode == 0
    assert names(output) == ["000000.npy", "frames.jsonl", "params.yaml"]


def test_the_users_files_stay_whatever_their_names(tmp_path):
    bag, output = bag_of(tmp_path, FRAMES[:3]), tmp_path / "out"
    output.mkdir()
    np.save(output / "000001.npy", expected(FRAMES[9]))
    cv2.imwrite(output / "000001.preview.png", noise(48, 32))
    for name in "20240131.npy", "1699999999123.npy", "000002.npy.partial", "skipped.jsonl":
        (output / name).write_text("mine")
    mine = contents(output)
    for _ in range(2):
        assert overwrite(bag, output, "--hashes-only").returncode == 0
        assert mine.items() < contents(output).items()
    assert tool("check", bag, "--expect", output / "frames.jsonl", *SMALL).returncode == 0


USERS_FILES = {
    "000001.npy": lambda path: np.save(path, expected(FRAMES[9])),
    "000002.npy": lambda path: path.symlink_to("nowhere"),
    "000000.npy": Path.mkdir,
    "000001.preview.png": lambda path: cv2.imwrite(path, noise(48, 32)),
    "params.yaml": lambda path: path.write_text("/**:\n  ros__parameters:\n    width: 48\n"),
    "frames.jsonl": lambda path: path.write_text('{"index": 0, "label": "cat"}\n'),
}


@pytest.mark.parametrize("name", USERS_FILES)
@pytest.mark.parametrize("among_results", [False, True])
def test_a_result_never_lands_on_a_users_file(tmp_path, output, name, among_results):
    for path in [output / name] if among_results else list(output.iterdir()):
        path.unlink()
    USERS_FILES[name](output / name)
    before = names(output), contents(output)
    result = overwrite(tmp_path / "bag", output, "--previews")
    assert result.returncode == 2
    assert f"{name} is in the way" in result.stderr
    assert (names(output), contents(output)) == before


def test_a_run_with_faults_replaces_no_more_frames_than_it_has(tmp_path, output):
    before = contents(output)
    (tmp_path / "notes.txt").write_text("no picture")
    cut = storage_file(recordings.write_bag(tmp_path / "cut", {"/camera": FRAMES[:3]}))
    os.truncate(cut, cut.stat().st_size // 2)
    for source in tmp_path / "notes.txt", cut, bag_of(tmp_path, [FRAMES[0], BAD, FRAMES[2]]):
        result = overwrite(source, output)
        assert result.returncode == 1
        assert "keeps its earlier 3 frames" in result.stderr
        assert contents(output) == before
    assert overwrite(bag_of(tmp_path, [BAD, *FRAMES[:3]]), output).returncode == 1
    assert [line["index"] for line in records(output)] == [1, 2, 3]


def test_a_failed_write_leaves_the_earlier_results(tmp_path, output):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    before = names(output), contents(output)
    result = overwrite(tmp_path / "bag", output, preexec_fn=fill_disk)
    assert result.returncode == 2
    assert "000000.npy was not written" in result.stderr
    assert (names(output), contents(output)) == before


@contextmanager
def run_held_halfway(folder, output):
    """The warnings about the bad frames fill a pipe that nobody empties."""
    bag = recordings.write_bag(folder / "long", {"/camera": FRAMES[4:9] + [BAD] * 2000})
    command = ["image_to_tensor", "convert", bag, "--output", output, "--overwrite", *SMALL]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        assert any("is skipped" in line for line in run.stderr)
        yield run


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_the_earlier_results(tmp_path, output, ending):
    before = contents(output)
    with run_held_halfway(tmp_path, output) as run:
        run.send_signal(ending)
        assert run.wait() == -ending
    if ending == signal.SIGKILL:
        assert before.items() < contents(output).items()
        assert "--overwrite" in tool("convert", tmp_path / "bag", "--output", output).stderr
    assert contents(output) == before
    assert HIDDEN not in names(output)


def test_a_second_run_is_kept_out(tmp_path, output):
    (tmp_path / "link").symlink_to(output)
    with run_held_halfway(tmp_path, output) as run:
        second = overwrite(tmp_path / "bag", tmp_path / "link")
        run.stderr.read()
    assert second.returncode == 2
    assert "another run" in second.stderr
    assert [line["stamp"]["sec"] for line in records(output)] == [4, 5, 6, 7, 8]


@pytest.mark.parametrize("name", ["000001.npy", "000004.npy"])
def test_a_file_that_the_user_writes_during_a_run_stays(tmp_path, output, name):
    with run_held_halfway(tmp_path, output) as run:
        (output / name).write_text("mine")
        before = {path: data for path, data in contents(output).items() if path.parent == output}
        assert f"{name} is in the way" in run.stderr.read()
    assert run.returncode == 2
    assert contents(output) == before


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_kill_at_any_step_leaves_the_old_results_or_the_new(tmp_path, output):
    def visible(folder):
        return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != HIDDEN}

    bag, outcomes = bag_of(tmp_path, FRAMES[4:6]), []
    assert overwrite(bag, tmp_path / "new").returncode == 0
    wholes = [visible(output), visible(tmp_path / "new")]
    for calls, count in ("/^rename", 13), ("unlinkat", 10):
        for step in range(1, count + 1):
            folder = shutil.copytree(output, tmp_path / f"{count}-{step}")
            killer = ["strace", "-e", f"trace={calls}", "-e", f"inject={calls}:signal=KILL:when={step}"]
            command = ["image_to_tensor", "convert", bag, "--output", folder, "--overwrite", *SMALL]
            assert subprocess.run([*killer, *command], capture_output=True).returncode == -signal.SIGKILL
            assert "frames.jsonl" not in names(folder) or visible(folder) in wholes
            assert "--overwrite" in tool("convert", bag, "--output", folder).stderr
            assert HIDDEN not in names(folder)
            outcomes.append(wholes.index(visible(folder)))
    assert outcomes == [0] * 9 + [1] * 14


def test_the_output_may_be_a_link_or_the_current_folder(tmp_path, output):
    (tmp_path / "link").symlink_to(output)
    identity = output.stat().st_ino
    assert overwrite(bag_of(tmp_path, FRAMES[:2]), tmp_path / "link").returncode == 0
    assert len(records(output)) == 2
    assert overwrite(bag_of(tmp_path, FRAMES[:1]), ".", cwd=output).returncode == 0
    assert names(output) == ["000000.npy", "frames.jsonl", "params.yaml"]
    assert (output.stat().st_ino, (tmp_path / "link").is_symlink()) == (identity, True)
