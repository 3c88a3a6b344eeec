# RT-DETR and D-FINE, as Transformers' Pillow-backed processor has them.
# Ultralytics' RT-DETR resizes with OpenCV: add `interpolation: linear` for that.
/**:
  ros__parameters:
    resize_mode: stretch
    width: 640
    height: 640
    interpolation: pillow_bilinear
    color_order: rgb
    divide_by: 255.0
