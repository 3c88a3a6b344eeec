"""What OpenCV, Pillow and NumPy make of a frame. Nothing here comes from the product."""

import cv2
import numpy as np
from PIL import Image

# OpenCV names a Bayer pattern by its second row's second and third pixels.
TO_RGB = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "nv12": (1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": (1, cv2.COLOR_YUV2RGB_NV21),
    "i420": (1, cv2.COLOR_YUV2RGB_I420),
    "yv12": (1, cv2.COLOR_YUV2RGB_YV12),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
}
IMAGENET_MEAN = np.float32([0.485, 0.456, 0.406])
IMAGENET_STD = np.float32([0.229, 0.224, 0.225])


def to_rgb(data, width, step, encoding):
    channels, code = TO_RGB[encoding]
    rows = np.frombuffer(data, np.uint8).reshape(-1, step)
    if encoding in ("i420", "yv12"):
        luma, chroma = np.split(rows, [len(rows) * 2 // 3])
        rows = np.vstack([luma[:, :width], chroma.reshape(-1, step // 2)[:, : width // 2].reshape(-1, width)])
    rows = rows[:, : width * channels]
    pixels = np.ascontiguousarray(rows).reshape(-1, width, channels)
    return pixels if code is None else cv2.cvtColor(pixels, code)


def message_to_rgb(image):
    return to_rgb(image.data, image.width, image.step, image.encoding)


def saturated(levels):
    return np.rint(levels).clip(0, 255).astype(np.uint8)


def _rectifying_maps(info, width, height, map_type):
    """The call that image_geometry makes, cut to a frame of this size, and where that frame starts on the sensor."""
    across, down = max(info.binning_x, 1), max(info.binning_y, 1)
    k, p = (np.reshape(matrix, (3, -1)) * [[1 / across], [1 / down], [1]] for matrix in (info.k, info.p))
    make = (cv2.fisheye if info.distortion_model == "equidistant" else cv2).initUndistortRectifyMap
    size = info.width // across, info.height // down
    maps = make(k, np.array(info.d), np.reshape(info.r, (3, 3)), p, size, map_type)
    x, y = info.roi.x_offset // across, info.roi.y_offset // down
    return [it[y : y + height, x : x + width] for it in maps], np.int16([x, y])


def raw_positions(info, width, height):
    """Where each pixel of the rectified image lies in the raw frame, counted between pixel centres."""
    maps, origin = _rectifying_maps(info, width, height, cv2.CV_32FC1)
    return np.dstack(maps).astype(float) - origin


def rectify(pixels, info):
    """As image_proc does it."""
    if not np.any(info.d):
        return pixels
    (whole, fractions), origin = _rectifying_maps(info, pixels.shape[1], pixels.shape[0], cv2.CV_16SC2)
    return cv2.remap(pixels, whole - origin, fractions, cv2.INTER_LINEAR)


def resize(pixels, size, interpolation):
    if interpolation.startswith("pillow"):
        resample = Image.Resampling[interpolation.removeprefix("pillow_").upper()]
        return np.asarray(Image.fromarray(pixels).resize(size, resample))
    return cv2.resize(pixels, size, interpolation=getattr(cv2, f"INTER_{interpolation.upper()}"))


def nchw(pixels):
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def letterbox(rgb, width=640, height=640):
    """YOLOX's geometry, as a float tensor in the order of `rgb`'s channels, and the content's size."""
    ratio = min(height / rgb.shape[0], width / rgb.shape[1])
    size = max(int(rgb.shape[1] * ratio), 1), max(int(rgb.shape[0] * ratio), 1)
    padded = np.full((height, width, 3), 114, np.uint8)
    padded[: size[1], : size[0]] = resize(np.ascontiguousarray(rgb), size, "linear")
    return nchw(padded), size


def imagenet(tensor):
    return (tensor / np.float32(255) - IMAGENET_MEAN[:, None, None]) / IMAGENET_STD[:, None, None]


def nearest_float32(pixels, size):
    """The index is the floor of a float32 product."""
    columns, rows = (
        (np.arange(to, dtype=np.float32) * (np.float32(length) / np.float32(to))).astype(int)
        for to, length in zip(size, pixels.shape[1::-1], strict=True)
    )
    return pixels[rows][:, columns]


def assert_same(found, expected):
    """In shape and type too. Humble's NumPy has no `strict`."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(found, expected)
