# YOLOX-ROS's CUDA resize and blob kernels, except that enlarging clamps at the first row and column
# where they extrapolate. Stock YOLOX weights want the yolox preset.
/**:
  ros__parameters:
    resize_mode: stretch
    width: 416
    height: 416
    interpolation: linear_float
    color_order: rgb
