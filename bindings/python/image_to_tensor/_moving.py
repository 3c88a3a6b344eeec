"""Moves points and boxes by a matrix. The ROS client, which has no Rust, does the same with NumPy."""

from ._native import move_boxes, move_boxes_of_entries, move_oriented_boxes, move_points

__all__ = ["move_boxes", "move_boxes_of_entries", "move_oriented_boxes", "move_points"]
