# torchvision's Resize(256), CenterCrop(224), ToTensor and ImageNet Normalize, on a Pillow image.
/**:
  ros__parameters:
    resize_mode: shortest_edge
    shortest_edge: 256
    center_crop: true
    width: 224
    height: 224
    pad_value: 0.0
    interpolation: pillow_bilinear
    color_order: rgb
    divide_by: 255.0
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
