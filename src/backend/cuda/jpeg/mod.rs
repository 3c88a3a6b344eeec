//! JPEG on the GPU, with the CPU's bits.
//!
//! A file's scan is decoded to coefficients before its batch is planned, since only that shows whether it is whole. The
//! GPU never refuses a file: whatever it cannot prove whole goes to the CPU, which gives the verdict. Pixels are made
//! when the batch runs, and it is known which of them are read.

mod decoder;
pub(crate) mod file;
pub(crate) mod pixels;
pub(crate) mod scans;

pub(crate) use self::decoder::{DeviceJpeg, JpegDecoder};
