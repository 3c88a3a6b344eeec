"""Runs the offline tool, and reads its results."""

import functools
import hashlib
import json
import resource
import subprocess

from support import REPOSITORY


def tool(*arguments, executable="image_to_tensor", **options):
    return subprocess.run([executable, *map(str, arguments)], capture_output=True, text=True, **options)


@functools.cache
def _checked_executable():
    command = "cargo build --locked --profile checked --no-default-features --features tool --bin image_to_tensor"
    words = *command.split(), "--message-format", "json-render-diagnostics"
    lines = subprocess.check_output(words, cwd=REPOSITORY, text=True).splitlines()
    return next(filter(None, (json.loads(line).get("executable") for line in lines)))


def checked_tool(*arguments, **options):
    """The tool with overflow checks and debug assertions, for damaged files."""
    result = tool(*arguments, executable=_checked_executable(), **options)
    assert "panicked" not in result.stderr, result.stderr
    return result


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def records(folder):
    return [json.loads(line) for line in (folder / "frames.jsonl").read_text().splitlines()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
