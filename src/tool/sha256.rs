//! A tensor's hash, as `frames.jsonl` has it.

use std::io::{self, BufRead};

use sha2::{Digest, Sha256};

pub(super) fn of_bytes(bytes: &[u8]) -> String {
    to_text(Sha256::new_with_prefix(bytes))
}

pub(super) fn of_stream(mut stream: impl BufRead) -> io::Result<String> {
    let mut hasher = Sha256::new();
    while let bytes @ [_, ..] = stream.fill_buf()? {
        let length = bytes.len();
        hasher.update(bytes);
        stream.consume(length);
    }
    Ok(to_text(hasher))
}

fn to_text(hasher: Sha256) -> String {
    let digits: String = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{digits}")
}
