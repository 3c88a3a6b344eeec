# PaddleX's Normalize. Its CUDA kernel swaps the red and blue coefficients but not the channels.
# This preset gives true RGB.
/**:
  ros__parameters:
    resize_mode: none
    layout: nhwc
    color_order: rgb
    divide_by: 255.0
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
