# MMDetection's default test pipeline: Resize to (1333, 800) with keep_ratio, then DetDataPreprocessor.
# The tensor's shape follows the frame's. The padding is the mean, which is 0 after normalising.
/**:
  ros__parameters:
    resize_mode: within_edges
    shortest_edge: 800
    longest_edge: 1333
    size_rounding: half_up
    pad_to_multiple: 32
    pad_value: [123.675, 116.28, 103.53]
    color_order: rgb
    mean: [123.675, 116.28, 103.53]
    std: [58.395, 57.12, 57.375]
