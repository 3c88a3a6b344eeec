# Where a camera frame lies in a tensor. "Source" is the whole frame as the camera sent it, or with `rectify` the
# whole rectified image.

std_msgs/Header header  # The source frame's, unchanged.

uint32 source_width  # Zero for an entry that is all padding.
uint32 source_height

uint32 content_width  # The part of the tensor that shows the image.
uint32 content_height

uint32 pad_left  # Whole pixels, as applied.
uint32 pad_top

float64 scale_x  # Along the tensor's axes, as applied: resized size / size before.
float64 scale_y

# Row-major 2x3 matrix from tensor (x, y, 1) to source (x, y), with crop, rotation and flip included.
# Pixel (0, 0) spans 0..1, as box corners do.
float64[6] to_source
