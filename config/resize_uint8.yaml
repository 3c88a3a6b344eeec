# CUDA_Resize's batched 8-bit resize, with true bilinear weights and no limit at 3840 columns.
/**:
  ros__parameters:
    resize_mode: stretch
    width: 960
    height: 540
    color_order: bgr
    dtype: uint8
    layout: nhwc
