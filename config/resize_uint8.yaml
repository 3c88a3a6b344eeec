# CUDA_Resize's batched 8-bit resize. Unlike that kernel, this preset uses true bilinear weights,
# and is not limited to 3840 columns.
/**:
  ros__parameters:
    resize_mode: stretch
    width: 960
    height: 540
    color_order: bgr
    dtype: uint8
    layout: nhwc
