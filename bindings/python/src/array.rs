//! One description for arrays of any library, on the host or a GPU.

use std::fmt;
use std::ops::Range;

use pyo3::prelude::*;

/// The type of an array's elements.
#[derive(Clone, Copy, PartialEq)]
pub struct Element {
    /// NumPy's letter, such as `u` or `f`.
    pub kind: char,
    pub bytes: usize,
    pub big_endian: bool,
}

impl Element {
    pub fn new(kind: char, bytes: usize) -> Self {
        Self { kind, bytes, big_endian: false }
    }

    /// As NumPy's array interface has it, such as `<f4`.
    pub fn code(self) -> String {
        format!("{}{}{}", if self.big_endian { '>' } else { '<' }, self.kind, self.bytes)
    }
}

impl From<image_to_tensor::Dtype> for Element {
    fn from(dtype: image_to_tensor::Dtype) -> Self {
        // Its name is NumPy's, which starts with that letter.
        let kind = char::from(dtype.name().as_bytes()[0]);
        Self::new(kind, dtype.size())
    }
}

/// Numbers go by NumPy's names.
impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kind, self.big_endian) {
            ('u', false) => write!(f, "uint{}", self.bytes * 8),
            ('i', false) => write!(f, "int{}", self.bytes * 8),
            ('f', false) => write!(f, "float{}", self.bytes * 8),
            ('c', false) => write!(f, "complex{}", self.bytes * 8),
            ('U' | 'S', _) => f.write_str("text"),
            ('V', _) => f.write_str("record"),
            ('b', _) => f.write_str("bool"),
            ('O', _) => f.write_str("object"),
            _ => f.write_str(&self.code()),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Axis {
    pub length: usize,
    /// In bytes.
    pub stride: isize,
}

/// Where an array's elements lie. They stay valid for as long as `owner` lives.
pub struct Array {
    pub address: usize,
    pub axes: Vec<Axis>,
    pub element: Element,
    /// `None` on the host.
    pub gpu: Option<usize>,
    pub is_writable: bool,
    pub owner: Py<PyAny>,
}

impl Array {
    /// The addresses from the lowest byte to the highest, with the gaps between.
    pub fn span(&self) -> Range<usize> {
        span(self.address, &self.axes, self.element.bytes)
    }

    /// The bytes of the span.
    ///
    /// # Safety
    /// The array must be on the host, and the slice must not outlive its owner.
    pub unsafe fn bytes(&self) -> &'static [u8] {
        // SAFETY: these are this function's conditions.
        unsafe { bytes_at(self.span()) }
    }
}

pub fn span(address: usize, axes: &[Axis], element_bytes: usize) -> Range<usize> {
    if axes.iter().any(|axis| axis.length == 0) {
        return address..address;
    }
    let offsets = axes.iter().map(|axis| (axis.length as isize - 1).wrapping_mul(axis.stride));
    let (before, after) =
        offsets.fold((0, 0), |(before, after), offset| (before + offset.min(0), after + offset.max(0)));
    address.wrapping_add_signed(before)..address.wrapping_add_signed(after) + element_bytes
}

/// # Safety
/// These addresses must be readable host memory for as long as the slice is used.
pub unsafe fn bytes_at(span: Range<usize>) -> &'static [u8] {
    // SAFETY: that is this function's condition, and an empty array's address may be null.
    if span.is_empty() { &[] } else { unsafe { std::slice::from_raw_parts(span.start as *const u8, span.len()) } }
}

/// The axes of an array in C order.
pub fn contiguous_axes(shape: &[usize], element_bytes: usize) -> Vec<Axis> {
    let stride = |axis: usize| (shape[axis + 1..].iter().product::<usize>() * element_bytes) as isize;
    shape.iter().enumerate().map(|(axis, &length)| Axis { length, stride: stride(axis) }).collect()
}

/// Whether the elements lie side by side, in order.
pub fn is_contiguous(axes: &[Axis], element_bytes: usize) -> bool {
    let mut packed = element_bytes as isize;
    axes.iter().rev().all(|axis| {
        let is_packed = axis.length <= 1 || axis.stride == packed;
        packed = packed.saturating_mul(axis.length as isize);
        is_packed
    })
}

/// A shape as Python prints it.
pub fn shape_text(lengths: impl IntoIterator<Item = usize>) -> String {
    match Vec::from_iter(lengths.into_iter().map(|length| length.to_string())).as_slice() {
        [only] => format!("({only},)"),
        lengths => format!("({})", lengths.join(", ")),
    }
}

pub fn shape_of(axes: &[Axis]) -> String {
    shape_text(axes.iter().map(|axis| axis.length))
}
