# YOLOX-ROS's CUDA resize and blob kernels. When they enlarge, they extrapolate at the first row and column,
# while this preset repeats the edge pixel. For stock YOLOX weights, use the yolox preset instead.
/**:
  ros__parameters:
    resize_mode: stretch
    width: 416
    height: 416
    interpolation: linear_float
    color_order: rgb
