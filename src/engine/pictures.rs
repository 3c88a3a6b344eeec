//! Makes a plain picture of one camera's channels in a stack, or of depth, so that it can be restored like any other.

use std::borrow::Cow;

use crate::frame::ColorOrder;
use crate::recipe::Dtype;
use crate::recipe::Layout;
use crate::tensor::TensorInfo;

/// The colours of depth, from near to far. Each step is the same factor in distance.
const PALETTE: [[f32; 3]; 5] =
    [[220.0, 30.0, 30.0], [250.0, 200.0, 40.0], [60.0, 200.0, 80.0], [40.0, 190.0, 230.0], [50.0, 60.0, 210.0]];
/// In metres. They are fixed, so that a distance has the same colour in every frame.
const NEAREST: f32 = 0.2;
const FARTHEST: f32 = 20.0;
/// Normalising and its undoing leave a hole a little off 0.
const HOLE: f64 = 0.01;

/// The description and the data of this layer of an entry. The description must fit the entry.
pub(super) fn of_layer<'a>(
    info: &'a TensorInfo,
    entry: &'a [u8],
    layer: usize,
) -> (Cow<'a, TensorInfo>, Cow<'a, [u8]>) {
    let (order, own) = info.layers().nth(layer).expect("the callers count the layers");
    if info.stacked_orders.is_empty() && order != ColorOrder::Depth {
        return (Cow::Borrowed(info), entry.into());
    }
    let ([channels, height, width], size) = (info.entry_shape(), info.dtype.size());
    let (shape, data): (_, Cow<[u8]>) = match info.layout {
        Layout::Nchw => {
            let plane_bytes = height * width * size;
            ([1, own.len(), height, width], entry[own.start * plane_bytes..own.end * plane_bytes].into())
        }
        Layout::Nhwc => {
            let pixels = entry.chunks_exact(channels * size);
            (
                [1, height, width, own.len()],
                pixels.flat_map(|pixel| &pixel[own.start * size..own.end * size]).copied().collect(),
            )
        }
    };
    let own_values = |values: &[f64]| if values.len() > 1 { values[own.clone()].to_vec() } else { values.to_vec() };
    let (mean, std) = (own_values(&info.mean), own_values(&info.std));
    let alone = TensorInfo { shape, color_order: order, stacked_orders: Vec::new(), mean, std, ..info.clone() };
    if order != ColorOrder::Depth {
        return (Cow::Owned(alone), data);
    }
    let colors = colors_of_depths(&alone, &data);
    let (dtype, layout, letterboxes) = (Dtype::Uint8, Layout::Nhwc, alone.letterboxes);
    (
        Cow::Owned(TensorInfo { dtype, layout, shape: [1, height, width, 3], letterboxes, ..TensorInfo::default() }),
        colors.into(),
    )
}

fn colors_of_depths(info: &TensorInfo, data: &[u8]) -> Vec<u8> {
    let [gain, bias] = info.gain_and_bias(0);
    let hole = if info.dtype.integer_range().is_some() { HOLE + gain / 2.0 } else { HOLE };
    let color = |element: f32| {
        let metres = f64::from(element) * gain + bias;
        if metres > hole { color_of(metres as f32) } else { [0; 3] }
    };
    info.dtype.floats(data).flat_map(color).collect()
}

fn color_of(metres: f32) -> [u8; 3] {
    let steps = (PALETTE.len() - 1) as f32;
    let position = (steps * (metres / NEAREST).ln() / (FARTHEST / NEAREST).ln()).clamp(0.0, steps);
    let before = (position as usize).min(PALETTE.len() - 2);
    let (from, to, fraction) = (PALETTE[before], PALETTE[before + 1], position - before as f32);
    [0, 1, 2].map(|channel| (from[channel] + (to[channel] - from[channel]) * fraction) as u8)
}
