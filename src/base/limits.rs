//! The largest inputs that are accepted. Anything past one is refused before memory is allocated for it.

/// Pixels along either side of a source frame.
pub const SOURCE_SIDE: u32 = 16_384;

/// Pixels along either side of a video, whose decoder holds up to 16 pictures.
pub const VIDEO_SIDE: u32 = 8192;

/// Bytes in a tensor, the whole batch included.
pub const TENSOR_BYTES: u64 = 1 << 30;

/// Entries in a batch.
pub const BATCH: usize = 256;

/// Tiles or regions that `batch_size` may split into several batches.
pub const ENTRIES: usize = 4096;

/// Bytes in the maps that the frames of one batch are rectified by. A single map may be larger.
pub const MAP_BYTES: u64 = 1 << 30;

/// Bytes in a model's JSON file, which may list every class.
pub const MODEL_CONFIG_BYTES: u64 = 16 << 20;

/// Values in a model's JSON file, of which a tenth may be lists and objects.
pub const MODEL_CONFIG_VALUES: usize = 500_000;

/// Bytes in a JPEG or PNG file.
pub const PICTURE_FILE_BYTES: u64 = 2 << 30;

/// Bytes in a parameter file.
pub const PARAMETER_FILE_BYTES: u64 = 1 << 20;
