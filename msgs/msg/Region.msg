# A rectangle in source pixels. Pixel (0, 0) spans 0..1, so a whole 640x480 frame is 0, 0, 640, 480.

float64 x1
float64 y1
float64 x2
float64 y2
