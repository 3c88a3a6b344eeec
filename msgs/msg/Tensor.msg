# A network's input, with its geometry.

std_msgs/Header header  # The source frame's. Of a batch: its first present camera's.
TensorInfo info
uint8[] data  # Contiguous, little-endian.
