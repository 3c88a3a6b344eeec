"""Replays photographs through the real node. Usage: demo.py PRESET PICTURE.png"""

from __future__ import annotations

import sys
import tempfile
import time
from pathlib import Path

from image_to_tensor_client import to_numpy
from PIL import Image as Picture
from PIL import ImageDraw, ImageOps
from sensor_msgs.msg import Image

from support import oracle, recordings, rig

PANEL, MARGIN = 420, 24


def side_by_side(panels: dict[str, Image]) -> Picture.Image:
    canvas = Picture.new("RGB", (len(panels) * (PANEL + MARGIN) + MARGIN, PANEL + 3 * MARGIN), "white")
    for n, (caption, message) in enumerate(panels.items()):
        left, picture = MARGIN + n * (PANEL + MARGIN), Picture.fromarray(oracle.message_to_rgb(message))
        canvas.paste(ImageOps.contain(picture, (PANEL, PANEL)), (left, 2 * MARGIN))
        ImageDraw.Draw(canvas).text((left, MARGIN), caption, "black", font_size=15)
    return canvas


def main(preset: str, picture: str) -> None:
    with tempfile.TemporaryDirectory() as folder, rig.Rig("auto") as ros:
        bag = recordings.write_bag(Path(folder, "bag"), {"/camera": recordings.photograph_frames()})
        node, tensors = ros.spawn_node(*rig.preset(preset)), ros.collect()
        ros.wait_for(lambda: " -> " in node.log or node.status)
        print(node.log)
        if node.status:
            sys.exit(node.status)
        camera = ros.connected_camera(tensors)
        print(f"{'photograph':<19}{'frame':<17}{'tensor':<27}{'content':<10}camera to subscriber")
        frames = list(recordings.read_bag(bag))
        for frame in frames:
            start = time.perf_counter()
            tensor = ros.ask(camera, frame, tensors)
            elapsed, array, box = time.perf_counter() - start, to_numpy(tensor), tensor.info.letterboxes[0]
            sent, made = f"{frame.width}x{frame.height} {frame.encoding}", f"{list(array.shape)} {array.dtype}"
            content = f"{box.content_width}x{box.content_height}"
            print(f"{frame.header.frame_id:<19}{sent:<17}{made:<27}{content:<10}{elapsed * 1e3:.1f} ms")

        previews, frame = ros.collect("tensor/preview", Image), frames[0]
        preview = ros.wait_for(lambda: previews, lambda: camera.publish(frame))[0]
        captions = (
            f"image: {frame.width}x{frame.height} {frame.encoding}",
            f"tensor ({preset}): {preview.width}x{preview.height}",
        )
        side_by_side(dict(zip(captions, (frame, preview), strict=True))).save(picture)
        print(f"\nA frame and its tensor, side by side: {picture}")


if __name__ == "__main__":
    main(*sys.argv[1:])
