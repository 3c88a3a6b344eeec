# jetson-inference's classification input. For its variant without the mean, set `mean: [0.0]`.
/**:
  ros__parameters:
    resize_mode: stretch
    width: 224
    height: 224
    interpolation: nearest_float32
    color_order: bgr
    mean: [104.0069879, 116.6687676, 122.6789143]
