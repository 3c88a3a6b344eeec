//! The readers of JPEG, PNG and `compressedDepth`.

#![no_main]

use image_to_tensor::Image;
use image_to_tensor_fuzz::convert;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if is_small(data) {
        convert(Image::decode("", data, None).iter().map(Image::frame));
    }
    // Its header has 12 bytes, and RVL's width and height follow.
    let picture = data.get(12..).unwrap_or_default();
    let is_small_rvl = [1, 2, 3, 5, 6, 7].iter().all(|&n| picture.get(n).is_none_or(|&byte| byte == 0));
    if is_small_rvl || (picture.starts_with(b"\x89PNG") && is_small(picture)) {
        let label = if is_small_rvl { "16UC1; compressedDepth rvl" } else { "32FC1; compressedDepth png" };
        convert(Image::decode(label, data, None).iter().map(Image::frame));
    }
});

/// A header may rightly ask for hundreds of megabytes, which would only slow the search down.
fn is_small(data: &[u8]) -> bool {
    let is_large_jpeg = |it: &[u8]| it[0] == 0xff && it[1] & 0xfc == 0xc0 && (it[5] > 1 || it[7] > 1);
    let is_large_png = data.starts_with(b"\x89PNG") && [16, 17, 18, 20, 21, 22].iter().any(|&n| data.get(n) > Some(&1));
    !is_large_png && !data.windows(9).any(is_large_jpeg)
}
