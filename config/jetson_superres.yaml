# jetson-inference's super-resolution input. To turn the network's output into an image, run tensor_to_image with
# `encoding: rgba32f` and `interpolation: nearest_float32`.
/**:
  ros__parameters:
    resize_mode: stretch
    width: 224
    height: 224
    interpolation: nearest_float32
    color_order: rgb
    divide_by: 255.0
