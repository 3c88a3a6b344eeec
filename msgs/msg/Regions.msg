# The parts of one frame that a second-stage model should see. Each box becomes an entry of the tensor, in order.

std_msgs/Header header  # That of the frame which the boxes were found in.
Region[] boxes
