# The defaults that are changed most often. Copy this file to start your own; docs/node.md lists every parameter.
/**:
  ros__parameters:
    resize_mode: letterbox
    width: 640
    height: 640
    placement: top_left
    # pad_value: 114.0
    # interpolation: linear
    color_order: rgb
    # Pixels are on 0..255. Most models want them on 0..1, with:
    # divide_by: 255.0
    mean: [0.0, 0.0, 0.0]
    std: [1.0, 1.0, 1.0]
    dtype: float32
    layout: nchw
