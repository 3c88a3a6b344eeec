# LeRobot's SmolVLA: resize_with_pad on floats, which pads left and above, and then values from -1 to 1.
/**:
  ros__parameters:
    resize_mode: letterbox
    width: 512
    height: 512
    placement: bottom_right
    size_formula: divide
    pad_value: 0.0
    interpolation: linear_float
    color_order: rgb
    divide_by: 255.0
    mean: [0.5, 0.5, 0.5]
    std: [0.5, 0.5, 0.5]
