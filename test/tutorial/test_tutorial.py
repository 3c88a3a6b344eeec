"""The tutorial's steps that need no model, and the manual's links. upstream/test_tutorial_models.py has the rest."""

import json
import re
from pathlib import Path

import pytest
from image_to_tensor_client import boxes_to_source
from image_to_tensor_msgs.msg import Letterbox
from PIL import Image as Picture
from tutorial import page

from support import REPOSITORY
from support.offline import records

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def test_the_letterbox_is_the_one_that_the_page_works_through(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page.save_files()
    page.run(page.blocks(2, "bash")[0])
    page.run(page.blocks(6, "bash")[0])

    assert Picture.open("letterboxed/000000.preview.png").size == (640, 640)
    letterbox = records(Path("letterboxed"))[0]["letterbox"]
    assert json.loads(page.blocks(6, "json")[0]).items() <= letterbox.items()

    sums = re.findall(r"\((\d+) - +(\d+)\) / ([\d.]+) = +(\d+)", page.blocks(6, "text")[0])
    in_tensor, paddings, scales, in_frame = ([float(it) for it in column] for column in zip(*sums, strict=True))
    assert paddings == [letterbox["pad_left"], letterbox["pad_top"]] * 2
    assert scales == [round(letterbox["scale_x"], 4), round(letterbox["scale_y"], 4)] * 2
    assert boxes_to_source(in_tensor, Letterbox(**letterbox)).round().tolist() == in_frame


def test_the_readmes_detector_is_the_tutorials():
    assert f"```python\n{page.FILES['detector.py']}```" in (REPOSITORY / "README.md").read_text()


def prose(file: Path) -> str:
    return re.sub(r"```.*?```", "", file.read_text(), flags=re.S)


def anchors(file: Path) -> list[str]:
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(file), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_every_link_leads_somewhere(file):
    for link in re.findall(r"\]\((?!https:)(\S+?)\)", prose(file)):
        path, _, anchor = link.partition("#")
        target = file.parent / path if path else file
        assert target.is_file(), link
        assert not anchor or anchor in anchors(target), link
