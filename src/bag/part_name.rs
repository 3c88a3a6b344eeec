//! What a file's name says about its place in a split bag.

use std::path::Path;

/// How rosbag2 writes a date and time, with a 0 for each digit.
const DATE: &[u8] = b"_0000_00_00-00_00_00";
/// A longer number in a name is more likely a date than a count of parts.
const MOST_COUNTER_DIGITS: usize = 4;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PartName {
    /// What the names of one recording's parts have in common.
    pub recording: String,
    pub number: Option<u64>,
    /// The number is written as rosbag2 writes its counter, which starts at 0.
    pub counts_from_zero: bool,
}

impl PartName {
    /// Returns `None` for a file that is not a bag's.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy();
        let (stem, extension) = name.trim_end_matches(".zstd").rsplit_once('.')?;
        if name.starts_with('.') || !["mcap", "db3"].contains(&extension) {
            return None;
        }
        let (prefix, digits) = split_number(stem);
        let is_padded = digits.len() > 1 && digits.starts_with('0');
        Some(Self {
            recording: format!("{prefix}.{extension}"),
            number: digits.parse().ok(),
            counts_from_zero: prefix.ends_with('_') && !is_padded && digits.len() <= MOST_COUNTER_DIGITS,
        })
    }
}

/// Gives `name_` and `7` for `name_7`, and for `7_name_2026_06_01-10_00_00`, as parts are named since Lyrical.
fn split_number(stem: &str) -> (&str, &str) {
    let is_digit = |character: char| character.is_ascii_digit();
    let digits_as_zeros: Vec<u8> = stem.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte }).collect();
    if !digits_as_zeros.ends_with(DATE) {
        return stem.split_at(stem.trim_end_matches(is_digit).len());
    }
    let before_date = &stem[..=stem.len() - DATE.len()];
    match before_date.split_once('_') {
        Some((digits, prefix)) if !digits.is_empty() && digits.chars().all(is_digit) => (prefix, digits),
        _ => (stem, ""),
    }
}
