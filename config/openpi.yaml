# openpi's resize_with_pad, as its client does it for pi0, and then values from -1 to 1.
# Its JAX models take `layout: nhwc`.
/**:
  ros__parameters:
    resize_mode: letterbox
    width: 224
    height: 224
    placement: center
    size_formula: divide
    pad_value: 0.0
    interpolation: pillow_bilinear
    color_order: rgb
    divide_by: 255.0
    mean: [0.5, 0.5, 0.5]
    std: [0.5, 0.5, 0.5]
