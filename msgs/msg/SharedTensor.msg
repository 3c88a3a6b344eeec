# A tensor that stays where it was made. Borrow it with image_to_tensor_client, on the same machine.

std_msgs/Header header  # As in Tensor.
TensorInfo info

uint32 protocol_version
string device  # "cpu" or "cuda".
string endpoint  # The abstract Unix socket that lends the memory.
uint32 slot
uint64 sequence
