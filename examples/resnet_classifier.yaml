# The preprocessing of microsoft/resnet-50, for each box on `regions`.
/**:
  ros__parameters:
    use_regions: true
    # A detector on a CPU takes seconds, and the frames must be kept for that long.
    queue_size: 300
    resize_mode: shortest_edge
    shortest_edge: 256
    center_crop: true
    crop_rounding: floor
    width: 224
    height: 224
    interpolation: pillow_bicubic
    divide_by: 255
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
