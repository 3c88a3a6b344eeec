"""Calibration files as people have them, held to OpenCV."""

import copy
import pickle

import cv2
import numpy as np
import pytest
from image_to_tensor import PreprocessingWarning, Recipe

from support import oracle
from support.lenses import TILTED, as_yaml, camera_info, write_calibration
from support.rig import noise

RGB = noise(160, 120)
PLAIN, FISHEYE = camera_info(160, 120), camera_info(160, 120, "equidistant")
SINGLE = camera_info(160, 120, r=np.eye(3).ravel(), p=np.c_[PLAIN.k.reshape(3, 3), np.zeros(3)].ravel())


def rectifying(url, **settings):
    return Recipe(rectify=True, resize_mode="none", camera_info_url=url, **settings)


def assert_rectifies_by(engine, recipe, info):
    oracle.assert_same(engine.convert(recipe, RGB, encoding="rgb8"), oracle.nchw(oracle.rectify(RGB, info)))


def file_storage(info):
    storage = cv2.FileStorage(".yaml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("image_width", info.width)
    storage.write("image_height", info.height)
    storage.write("camera_matrix", info.k.reshape(3, 3))
    storage.write("distortion_coefficients", np.array(info.d))
    return storage.releaseAndGetString()


def ini(info):
    matrices = {"camera matrix": (info.k, 3), "distortion": (info.d, 1), "rectification": (info.r, 3)}
    lines = ["# oST version 5.0 parameters", "[image]", "width", info.width, "height", info.height, "[front]"]
    for name, (numbers, rows) in (matrices | {"projection": (info.p, 3)}).items():
        lines += ["", name, *(" ".join(map(repr, row)) for row in np.reshape(numbers, (rows, -1)).tolist())]
    return "\n".join(map(str, lines))


FILES = {
    "camera_model alone": (as_yaml(FISHEYE, distortion_model=None, camera_model="fisheye"), FISHEYE),
    "fisheye": (as_yaml(FISHEYE, distortion_model="Fisheye"), FISHEYE),
    "kannala_brandt": (as_yaml(FISHEYE, distortion_model="KANNALA_BRANDT"), FISHEYE),
    "radtan": (as_yaml(PLAIN, distortion_model="radtan"), PLAIN),
    "five without a model": (as_yaml(PLAIN, distortion_model=None), PLAIN),
    "fourteen": (as_yaml(camera_info(160, 120, d=TILTED)), camera_info(160, 120, d=TILTED)),
    "quoted": (as_yaml(PLAIN, image_width="160", camera_matrix={"data": list(map(str, PLAIN.k))}), PLAIN),
    "FileStorage": (file_storage(SINGLE), SINGLE),
    "ini": (ini(PLAIN), PLAIN),
    "pinhole": (
        as_yaml(SINGLE, distortion_model="pinhole", distortion_coefficients=[0] * 5),
        camera_info(160, 120, d=[0.0] * 5),
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_opencvs_pixels(engine, tmp_path, name):
    text, info = FILES[name]
    (tmp_path / "lens").write_text(text)
    assert_rectifies_by(engine, rectifying(tmp_path / "lens"), info)


def test_urls_are_those_of_camera_info_manager(engine, tmp_path, monkeypatch):
    for folder in ".ros", "elsewhere", "share/robot", "share/ament_index/resource_index/packages":
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "share/ament_index/resource_index/packages/robot").touch()
    for file in ".ros/a.yaml", "elsewhere/b.yaml", "share/robot/c.yaml":
        write_calibration(tmp_path / file, PLAIN)
    for name in "HOME", "AMENT_PREFIX_PATH":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("ROS_HOME", raising=False)
    for url in "~/.ros/a.yaml", "file://${ROS_HOME}/a.yaml", "package://robot/c.yaml":
        assert_rectifies_by(engine, rectifying(url), PLAIN)
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "elsewhere"))
    assert_rectifies_by(engine, rectifying("FILE://${ROS_HOME}/b.yaml"), PLAIN)
    for url, cause in ("file://${ROS_HOME}/${NAME}.yaml", "only its driver knows"), ("package://x/c.yaml", "source"):
        with pytest.raises(ValueError, match=cause):
            rectifying(url)


def test_a_recipe_keeps_its_numbers_whatever_becomes_of_its_file(engine, tmp_path):
    file = write_calibration(tmp_path / "lens.yaml", PLAIN)
    recipe = rectifying(file)
    rig = rectifying("", image_topics=["a", "b"], **{"camera1.camera_info_url": file})
    write_calibration(file, FISHEYE)
    assert rectifying(file) != recipe
    file.unlink()
    for same in pickle.loads(pickle.dumps(recipe)), copy.deepcopy(recipe), recipe.of_camera(0):
        assert same == recipe and hash(same) == hash(recipe)
        assert_rectifies_by(engine, same, PLAIN)
    assert_rectifies_by(engine, copy.copy(rig).of_camera(1), PLAIN)


def test_a_file_without_rectify_is_warned_of(tmp_path):
    with pytest.warns(PreprocessingWarning, match="rectify"):
        Recipe(camera_info_url=write_calibration(tmp_path / "lens.yaml", PLAIN))


def test_round_numbers_stay_within_the_manuals_bound(engine, tmp_path):
    k = np.array([[1000.0, 0, 640], [0, 1000, 360], [0, 0, 1]])
    matrices = {"k": k.ravel(), "r": np.eye(3).ravel(), "p": np.c_[k, np.zeros(3)].ravel()}
    info, rgb = camera_info(1280, 720, d=[-0.1, 0.0, 0.0, 0.0, 0.0], **matrices), noise(1280, 720)
    found = engine.convert(rectifying(write_calibration(tmp_path / "lens.yaml", info)), rgb, encoding="rgb8")
    difference = np.abs(np.asarray(found) - oracle.nchw(oracle.rectify(rgb, info)))
    assert (difference > 0).mean() < 0.001 and difference.max() <= 16
