/**:
  ros__parameters:
    input_encoding: "auto"
    input_bits: 16
    yuv_matrix: "bt601"
    crop: []
    rotate: 0
    flip: "none"
    resize_mode: "letterbox"
    width: 8
    height: 6
    placement: "top_left"
    size_rounding: "floor"
    pad_multiple: 0
    allow_upscale: true
    shortest_edge: 256
    longest_edge: 0
    center_crop: false
    crop_rounding: "half_even"
    interpolation: "linear"
    color_order: "rgb"
    pad_value: 114.0
    divide_by: 1.0
    mean: [0.0, 0.0, 0.0]
    std: [1.0, 1.0, 1.0]
    dtype: "float32"
    layout: "nchw"
    quant_scale: 1.0
    quant_zero_point: 0
    use_regions: true
