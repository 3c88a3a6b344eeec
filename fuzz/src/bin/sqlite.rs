//! SQLite bags and their write-ahead logs. The log starts at its own magic number.

#![no_main]

use image_to_tensor_fuzz::{Scratch, check, released};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let log_start = data.windows(3).position(|it| it == [0x37, 0x7f, 0x06]).unwrap_or(data.len());
    let (database, log) = data.split_at(log_start);
    let file = Scratch::with("bag.db3", database);
    if !log.is_empty() {
        std::fs::write(file.path.with_extension("db3-wal"), log).unwrap();
    }
    check(&file.path, &released("results/frames.jsonl"));
});
