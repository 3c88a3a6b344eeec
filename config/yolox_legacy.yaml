# Megvii YOLOX, with the weights that need its --legacy switch.
/**:
  ros__parameters:
    resize_mode: letterbox
    width: 640
    height: 640
    color_order: rgb
    divide_by: 255.0
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
