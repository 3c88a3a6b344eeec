# Ultralytics' LetterBox, as in prediction.
# Its minimal rectangle (auto=True) is `pad_multiple: 32`, and scaleup=False is `allow_upscale: false`.
/**:
  ros__parameters:
    resize_mode: letterbox
    width: 640
    height: 640
    placement: center
    size_rounding: half_even
    color_order: rgb
    divide_by: 255.0
