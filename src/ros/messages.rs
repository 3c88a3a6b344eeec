//! Between the library's types and ROS messages. These are the `rmw` types, since the others copy.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
pub(super) use ros_env::builtin_interfaces::msg::rmw::Time;
pub(super) use ros_env::image_to_tensor_msgs::msg::rmw as ours;
pub(super) use ros_env::sensor_msgs::msg::rmw as sensor;
pub(super) use ros_env::std_msgs::msg::rmw as standard;
use rosidl_runtime_rs::{Sequence, SequenceAlloc};
use standard::Header;

use crate::base::memory::Buffer;
use crate::frame::{ColorOrder, Image};
use crate::params::shortened;
use crate::pipeline::Label;
use crate::plan::Letterbox;
use crate::recipe::{CameraInfo, Dtype, Layout};
use crate::tensor::TensorInfo;

// SAFETY: a sequence's elements are on the C heap, and a `Tensor` never resizes its buffer.
unsafe impl Buffer for Sequence<u8> {
    fn allocate(bytes: usize) -> std::io::Result<Self> {
        sequence(bytes)
    }
}

/// An error where `Sequence::new` would panic.
pub(super) fn sequence<T: SequenceAlloc>(length: usize) -> std::io::Result<Sequence<T>> {
    let mut sequence = Sequence::default();
    if T::sequence_init(&mut sequence, length) { Ok(sequence) } else { Err(std::io::ErrorKind::OutOfMemory.into()) }
}

pub(super) fn now() -> Time {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Time { sec: now.as_secs() as i32, nanosec: now.subsec_nanos() }
}

pub(super) fn nanoseconds(time: &Time) -> i64 {
    i64::from(time.sec) * 1_000_000_000 + i64::from(time.nanosec)
}

pub(super) fn label(header: &Header) -> Label {
    Label { stamp: nanoseconds(&header.stamp), frame_id: header.frame_id.to_string() }
}

pub(super) fn read_camera_info(message: &sensor::CameraInfo) -> CameraInfo {
    let &sensor::CameraInfo { width, height, k, r, p, binning_x, binning_y, ref roi, .. } = message;
    CameraInfo {
        width,
        height,
        distortion_model: message.distortion_model.to_string(),
        d: message.d.to_vec(),
        k,
        r,
        p,
        binning: [binning_x, binning_y],
        roi: [roi.x_offset, roi.y_offset, roi.width, roi.height],
    }
}

pub(super) fn camera_info(info: &CameraInfo, header: &Header) -> sensor::CameraInfo {
    let [x_offset, y_offset, width, height] = info.roi;
    sensor::CameraInfo {
        header: header.clone(),
        width: info.width,
        height: info.height,
        distortion_model: info.distortion_model.as_str().into(),
        d: info.d.as_slice().into(),
        k: info.k,
        r: info.r,
        p: info.p,
        binning_x: info.binning[0],
        binning_y: info.binning[1],
        roi: sensor::RegionOfInterest { x_offset, y_offset, width, height, do_rectify: false },
    }
}

pub(super) fn letterbox(letterbox: &Letterbox, header: &Header) -> ours::Letterbox {
    ours::Letterbox {
        header: header.clone(),
        source_width: letterbox.source_width,
        source_height: letterbox.source_height,
        content_width: letterbox.content_width,
        content_height: letterbox.content_height,
        pad_left: letterbox.pad_left,
        pad_top: letterbox.pad_top,
        scale_x: letterbox.scale_x,
        scale_y: letterbox.scale_y,
        to_source: letterbox.to_source,
    }
}

/// `headers` has one for each entry.
pub(super) fn tensor_info(info: &TensorInfo, headers: &[&Header]) -> ours::TensorInfo {
    let (dtype_code, dtype_bits) = info.dtype.dlpack();
    ours::TensorInfo {
        dtype_code,
        dtype_bits,
        shape: info.shape.iter().map(|&side| side as i64).collect(),
        layout: info.layout.name().into(),
        color_order: info.color_orders().into(),
        divide_by: info.divide_by,
        mean: info.mean.as_slice().into(),
        std: info.std.as_slice().into(),
        quant_scale: info.quant_scale,
        quant_zero_point: info.quant_zero_point,
        letterboxes: info.letterboxes.iter().zip(headers).map(|(it, header)| letterbox(it, header)).collect(),
    }
}

pub(super) fn read_tensor_info(info: &ours::TensorInfo) -> Result<TensorInfo> {
    let code = (info.dtype_code, info.dtype_bits);
    let layout = info.layout.to_string();
    let names = info.color_order.to_string();
    let order =
        |name: &str| ColorOrder::named(name).or((name == ColorOrder::Depth.name()).then_some(ColorOrder::Depth));
    let orders: Vec<_> = names.split('+').map(order).collect::<Option<_>>().with_context(|| {
        format!("its color_order is {:?}: expected rgb, bgr, gray or depth, or several joined by +", shortened(&names))
    })?;
    let shape: Option<Vec<usize>> = info.shape.iter().map(|&side| side.try_into().ok()).collect();
    let letterbox = |it: &ours::Letterbox| Letterbox {
        source_width: it.source_width,
        source_height: it.source_height,
        content_width: it.content_width,
        content_height: it.content_height,
        pad_left: it.pad_left,
        pad_top: it.pad_top,
        scale_x: it.scale_x,
        scale_y: it.scale_y,
        to_source: it.to_source,
    };
    Ok(TensorInfo {
        dtype: Dtype::ALL.iter().copied().find(|dtype| dtype.dlpack() == code).with_context(|| {
            format!("its dtype code and bits are {code:?}: expected float32 (2, 32), float16, uint8 or int8")
        })?,
        shape: shape.and_then(|shape| shape.try_into().ok()).with_context(|| {
            format!("its shape is {}: expected four sizes, batch first", shortened(&format!("{:?}", info.shape)))
        })?,
        layout: Layout::named(&layout)
            .with_context(|| format!("its layout is {:?}: expected nchw or nhwc", shortened(&layout)))?,
        color_order: orders[0],
        stacked_orders: orders[1..].to_vec(),
        divide_by: info.divide_by,
        mean: info.mean.to_vec(),
        std: info.std.to_vec(),
        quant_scale: info.quant_scale,
        quant_zero_point: info.quant_zero_point,
        letterboxes: info.letterboxes.iter().map(letterbox).collect(),
    })
}

pub(super) fn image(image: &Image, header: &Header) -> sensor::Image {
    let format = image.format();
    sensor::Image {
        header: header.clone(),
        height: format.height(),
        width: format.width(),
        encoding: format.encoding().name().into(),
        is_bigendian: 0,
        step: format.row_bytes(),
        data: image.data().into(),
    }
}

/// Labels the dimensions of a contiguous array. Each stride counts its own dimension too, as std_msgs has it.
pub(super) fn array_layout(labels: &[&str], sizes: &[usize]) -> standard::MultiArrayLayout {
    let dimension = |(n, &label): (usize, &&str)| standard::MultiArrayDimension {
        label: label.into(),
        size: sizes[n] as u32,
        stride: sizes[n..].iter().product::<usize>() as u32,
    };
    standard::MultiArrayLayout { dim: labels.iter().enumerate().map(dimension).collect(), data_offset: 0 }
}

/// A row for each letterbox: the message's numbers, in order.
pub(super) fn letterbox_array(letterboxes: &[Letterbox]) -> standard::Float64MultiArray {
    let row = |it: &Letterbox| {
        let sizes = [it.source_width, it.source_height, it.content_width, it.content_height, it.pad_left, it.pad_top];
        sizes.map(f64::from).into_iter().chain([it.scale_x, it.scale_y]).chain(it.to_source)
    };
    let data: Sequence<f64> = letterboxes.iter().flat_map(row).collect();
    let layout = array_layout(&["batch", "field"], &[letterboxes.len(), row(&Letterbox::default()).count()]);
    standard::Float64MultiArray { layout, data }
}
