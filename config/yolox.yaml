# Megvii YOLOX, with current weights: BGR on 0..255. YOLOX-Tiny and Nano want 416x416.
/**:
  ros__parameters:
    resize_mode: letterbox
    width: 640
    height: 640
    color_order: bgr
