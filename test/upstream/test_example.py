"""The example detector on our tensor, against Transformers' own preprocessing."""

import importlib
import itertools
import math
import sys

import numpy as np
import pytest
import torch
import transformers
from image_to_tensor_client import TensorReader, to_numpy
from image_to_tensor_msgs.msg import Regions, SharedTensor
from PIL import Image as Picture
from sensor_msgs.msg import Image

from support import REPOSITORY, recordings
from support.launching import launch
from support.rig import image, pixels_of, preset

EXAMPLES = REPOSITORY / "examples"
sys.path.append(str(EXAMPLES))
example = importlib.import_module("detr_detector")


def test_the_detections_are_those_of_transformers(ros):
    model = transformers.DetrForObjectDetection.from_pretrained(example.MODEL).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(example.MODEL, backend="pil")
    ros.start(*preset("detr"))
    shared, reader, labels = ros.collect("tensor/shared", SharedTensor), TensorReader(), set()
    camera = ros.connected_camera(shared)
    for stamp, (name, rgb) in enumerate(recordings.photographs().items()):
        message = ros.ask(camera, image(rgb, stamp=stamp), shared)
        with reader.borrow(message) as tensor:
            found = example.detect(model, torch.from_dlpack(tensor), message.info.letterboxes[0])
        with torch.inference_mode():
            output = model(**processor(Picture.fromarray(rgb), return_tensors="pt"))
        (expected,) = processor.post_process_object_detection(output, example.THRESHOLD, [rgb.shape[:2]])

        assert [it.label for it in found] == [model.config.id2label[label] for label in expected["labels"].tolist()]
        boxes = expected["boxes"].numpy().clip(0, rgb.shape[1::-1] * 2)
        difference = np.abs(np.reshape([it.box for it in found], (-1, 4)) - boxes).max(initial=0)
        print(f"{name}: {len(found)} detections, boxes within {difference:.5f} px")
        assert difference <= 0.5
        labels.update(it.label for it in found)
    assert labels >= {"motorcycle", "cup", "cat", "person"}


def test_the_classifier_sees_the_detectors_boxes_as_transformers_would(ros):
    remappings = "__node:=boxes_to_tensor", "tensor:=crops", "letterbox:=crops/letterbox"
    ros.start(*preset("detr"))
    ros.start("--params-file", EXAMPLES / "resnet_classifier.yaml", *(word for it in remappings for word in ("-r", it)))
    ros.spawn(sys.executable, EXAMPLES / "detr_detector.py")
    classifier = ros.spawn(sys.executable, EXAMPLES / "resnet_classifier.py")
    camera, lists, crops = ros.camera(), ros.collect("regions", Regions), ros.collect("crops")
    rgb, stamps = recordings.photographs()["coffee"], itertools.count(1)

    def send():
        camera.publish(image(rgb, stamp=next(stamps)))

    ros.wait_for(lambda: lists and crops and "box 0" in classifier.log, send, period=1, patience=300)
    print(classifier.log.splitlines()[-1])
    assert "espresso" in classifier.log

    processor = transformers.AutoImageProcessor.from_pretrained("microsoft/resnet-50", backend="pil")
    outward = [(math.floor(it.x1), math.floor(it.y1), math.ceil(it.x2), math.ceil(it.y2)) for it in lists[0].boxes]
    expected = processor([Picture.fromarray(rgb).crop(it) for it in outward], return_tensors="np")["pixel_values"]
    assert len(expected) >= 2 and np.abs(to_numpy(crops[0]) - expected).max() < 1e-6

    rgb = np.zeros_like(rgb)
    ros.wait_for_log(classifier, "no boxes", meanwhile=send, period=1, patience=60)


def test_the_launch_file_draws_the_detections(ros, tmp_path):
    pytest.importorskip("launch_ros", reason="launch and launch_ros are not installed")
    launch(ros, "examples/detr.launch.py", image="/camera/image_raw")
    frame, camera = image(recordings.photographs()["coffee"]), ros.camera("/camera/image_raw")
    drawn = ros.collect("detections/image", Image)
    ros.wait_for(lambda: drawn, lambda: camera.publish(frame), period=0.5, patience=180)
    pixels = pixels_of(drawn[0])
    Picture.fromarray(pixels).save(tmp_path / "detections.png")
    assert drawn[0].header == frame.header
    assert (pixels == [255, 255, 0]).all(-1).sum() > 1000
