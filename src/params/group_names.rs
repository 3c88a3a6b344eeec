//! The names of the cameras' groups: `camera0`, `camera1` and so on.

/// The camera whose group has exactly this name.
pub(crate) fn camera_of(group: &str) -> Option<usize> {
    let camera = group.strip_prefix("camera")?.parse().ok()?;
    (group == format!("camera{camera}")).then_some(camera)
}

/// The group that this name is, or is a near miss of, as `camera_1` is of `camera1`.
pub(super) fn meant_by(typed: &str) -> Option<String> {
    let word = typed.trim_end_matches(|it: char| it.is_ascii_digit());
    let camera: usize = typed[word.len()..].parse().ok()?;
    let word = word.trim_end_matches(['_', '-', ' ']).to_lowercase();
    let is_near = word == "cam" || (word.len() < 10 && strsim::osa_distance(&word, "camera") <= 1);
    is_near.then(|| format!("camera{camera}"))
}
