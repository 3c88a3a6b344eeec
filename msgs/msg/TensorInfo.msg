# What a tensor holds.

# The element type, as in DLPack. Codes: 0 signed, 1 unsigned, 2 float. float32 is (2, 32).
uint8 dtype_code
uint8 dtype_bits

int64[] shape  # Always four dimensions, batch first.
string layout  # "nchw" or "nhwc".
string color_order  # "rgb", "bgr", "gray" or "depth". Those of stacked cameras are joined, as in "rgb+depth".

# value = (pixel / divide_by - mean) / std, with the pixel on 0..255 or in metres, and an entry per channel.
float64 divide_by 1.0
float64[] mean
float64[] std

# Integer elements are round(value / quant_scale) + quant_zero_point, saturated.
float64 quant_scale 1.0
int32 quant_zero_point

Letterbox[] letterboxes  # One per batch entry.
