"""Turns camera frames into the tensor that a network expects, with the same bits as the ROS 2 node.

A `Recipe` is what a model wants, and an `Engine` makes a `Tensor` of a recipe and some frames.
"""

from ._calibration import Calibration
from ._engine import Engine
from ._errors import NoEqualRecipeError
from ._letterbox import Letterbox
from ._native import GpuError, PreprocessingWarning, VideoPicture
from ._recipe import Recipe
from ._tensor import Tensor
from ._video import VideoDecoder

__all__ = [
    "Calibration",
    "Engine",
    "GpuError",
    "Letterbox",
    "NoEqualRecipeError",
    "PreprocessingWarning",
    "Recipe",
    "Tensor",
    "VideoDecoder",
    "VideoPicture",
]
