# Transformers' Pillow-backed DETR processor. The tensor's shape follows the frame's.
/**:
  ros__parameters:
    resize_mode: shortest_edge
    shortest_edge: 800
    longest_edge: 1333
    interpolation: pillow_bilinear
    color_order: rgb
    divide_by: 255.0
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
