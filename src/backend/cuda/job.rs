//! What a launch is told. `kernels/job.cuh` declares the same structs, and explains their fields.

use bytemuck::{Pod, Zeroable};

use crate::plan::{Decoding, Gray, Number, Pass, Samples, Source, Window, YuvCoefficients};
use crate::recipe::Layout;

/// The threads in a warp, and the warps in a block.
pub(crate) const WARP: u32 = 32;
pub(crate) const ROWS_PER_BLOCK: u32 = 4;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Job {
    pub frames: u64,
    pub tensor: u64,
    pub frame_stride: u64,
    pub entry_stride: u64,
    pub chroma_offset: u64,
    pub columns: u64,
    pub rows: u64,
    pub table: u64,
    pub first_row: u32,
    pub end_row: u32,
    pub input: JobInput,
    pub filtering: JobFiltering,
    pub output: JobOutput,
    /// Aligns what follows.
    pub unused: u32,
    pub remapping: JobRemapping,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct JobInput {
    pub pitch: u32,
    pub chroma_pitch: u32,
    pub pixel_bytes: u32,
    red_x: u32,
    gray: Gray,
    yuv: [u32; 6],
    coefficients: YuvCoefficients,
    samples: JobSamples,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct JobSamples {
    number: u32,
    size: u32,
    big_endian: u32,
    channel_bytes: [u32; 3],
    is_one_value: u32,
    black: f32,
    gain: [f32; 3],
    divisor: f32,
    bias: [f32; 3],
    range: [f32; 2],
    excess: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct JobFiltering {
    column_outputs: u32,
    column_taps: u32,
    row_outputs: u32,
    row_taps: u32,
    transposed: u32,
    saturate: u32,
    along_rows: u32,
    rounds: u32,
    rounding_scale: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct JobOutput {
    pub width: u32,
    pub height: u32,
    left: u32,
    top: u32,
    content_width: u32,
    pub content_height: u32,
    channels: u32,
    interleaved: u32,
    pub element_bytes: u32,
    is_plain: u32,
    pub stacked_channels: u32,
    source_channels: [u32; 3],
    padding: [u32; 3],
    alpha: u32,
    number: u32,
    divide_by: f32,
    mean: [f32; 3],
    std: [f32; 3],
    quant_scale: f32,
    quant_zero_point: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct JobRemapping {
    pub points: u64,
    pub width: u32,
    pub first_column: u32,
    pub first_line: u32,
    pub plane_lines: u32,
}

impl Job {
    /// Everything that follows from the pass alone: no addresses and no range of rows.
    pub fn new(pass: &Pass) -> Self {
        let filtering = JobFiltering {
            column_outputs: pass.columns.outputs() as u32,
            column_taps: pass.columns.per_output as u32,
            row_outputs: pass.rows.outputs() as u32,
            row_taps: pass.rows.per_output as u32,
            transposed: pass.transposed.into(),
            saturate: pass.saturates().into(),
            along_rows: pass.convolves_along_rows().into(),
            rounds: pass.rounding_scale().is_some().into(),
            rounding_scale: pass.rounding_scale().unwrap_or(1.0),
        };
        let entry_stride = pass.target.bytes() as u64;
        Self { entry_stride, input: JobInput::new(pass), filtering, output: JobOutput::new(pass), ..Self::zeroed() }
    }
}

/// What a [`Window`] changes in the job of its shared plan.
pub(super) struct WindowJob {
    /// The offsets of its tables of columns and rows, and their outputs.
    tables: [u64; 2],
    outputs: [u32; 2],
    /// Left, top, width and height.
    content: [u32; 4],
}

impl WindowJob {
    pub fn new(Window { columns, rows, content: [x, y], .. }: &Window, columns_offset: u64, rows_offset: u64) -> Self {
        let content = [x.start as u32, y.start as u32, x.len() as u32, y.len() as u32];
        Self { tables: [columns_offset, rows_offset], outputs: [columns.content, rows.content], content }
    }

    pub fn apply(&self, Job { columns, rows, filtering, output, .. }: &mut Job) {
        [*columns, *rows] = self.tables;
        [filtering.column_outputs, filtering.row_outputs] = self.outputs;
        [filtering.column_taps, filtering.row_taps] = [2, 2];
        [output.left, output.top, output.content_width, output.content_height] = self.content;
    }
}

impl JobInput {
    /// Puts a frame's own range in place of the one that was planned.
    pub fn set_range(&mut self, source: &Source, range: Option<[f32; 2]>) {
        if let Decoding::Deep { samples } = source.decoding {
            let Samples { black, divisor, .. } = samples.with_range(range);
            (self.samples.black, self.samples.divisor) = (black, divisor);
        }
    }

    fn new(Pass { source, gray, .. }: &Pass) -> Self {
        let mut input = Self { pixel_bytes: source.pixel_bytes, gray: gray.unwrap_or_default(), ..Self::zeroed() };
        if let Decoding::Yuv { layout: yuv, coefficients } = source.decoding {
            input.yuv =
                [yuv.luma_stride, yuv.luma_offset, yuv.chroma_shift, yuv.chroma_stride, yuv.u_offset, yuv.v_offset];
            input.coefficients = coefficients;
        }
        if let Some([red_x, _]) = source.mosaic_red() {
            input.red_x = red_x;
        }
        if let Decoding::Deep { samples } | Decoding::DeepBayer { samples, .. } = source.decoding {
            input.samples = JobSamples {
                number: samples.number as u32,
                size: samples.number.size() as u32,
                big_endian: samples.big_endian.into(),
                channel_bytes: source.channels.bytes,
                is_one_value: (source.distinct_channels() == 1).into(),
                black: samples.black,
                gain: samples.gain,
                divisor: samples.divisor,
                bias: samples.bias,
                range: samples.range,
                excess: samples.excess(),
            };
        }
        input
    }
}

impl JobOutput {
    fn new(Pass { target, .. }: &Pass) -> Self {
        let (elements, normalization) = (&target.elements, target.elements.values.normalization);
        let number = Number::from(normalization.dtype);
        Self {
            width: target.width as u32,
            height: target.height as u32,
            left: target.columns.start as u32,
            top: target.rows.start as u32,
            content_width: target.columns.len() as u32,
            content_height: target.rows.len() as u32,
            channels: elements.channels as u32,
            interleaved: (elements.layout == Layout::Nhwc).into(),
            element_bytes: number.size() as u32,
            is_plain: (elements.values.is_plain && matches!(number, Number::F32 | Number::U8)).into(),
            stacked_channels: 0,
            source_channels: elements.source_channels.map(|channel| channel as u32),
            padding: elements.values.padding,
            alpha: elements.values.alpha(),
            number: number as u32,
            divide_by: normalization.divide_by,
            mean: normalization.mean,
            std: normalization.std,
            quant_scale: normalization.quant_scale,
            quant_zero_point: normalization.quant_zero_point,
        }
    }
}
