//! What a name that is not one of ours was meant to be. Wrong advice is worse than none.

use super::Descriptor;

/// What other preprocessors call our parameters.
const KNOWN_ELSEWHERE: &[(&str, &str)] = &[
    ("image_mean", "mean"),
    ("image_std", "std"),
    ("image_stddev", "std"),
    ("stddev", "std"),
    ("network_image_width", "width"),
    ("network_image_height", "height"),
    ("rotation", "rotate"),
    ("padding_value", "pad_value"),
    ("data_type", "dtype"),
    ("transport", "image_transport"),
    ("reliability", "input_reliability"),
    ("undistort", "rectify"),
];

/// The name that `typed` is a plain misspelling of: a letter or two off, and not the first.
pub(super) fn misspelt(typed: &str, known: &[&Descriptor]) -> Option<&'static str> {
    let typed = super::shortened(typed).to_lowercase().replace('-', "_").replace("colour", "color");
    let slips = |name: &str| strsim::osa_distance(&typed, name);
    // One other letter makes another word of a short name, as `gps` of `gpu`.
    let is_other_word = |name: &str| name.len() <= 4 && strsim::hamming(&typed, name) == Ok(1);
    let is_near = |name: &&str| {
        name.chars().next() == typed.chars().next() && slips(name) <= 1 + name.len() / 9 && !is_other_word(name)
    };
    known.iter().map(|descriptor| descriptor.name).filter(is_near).min_by_key(|name| slips(name))
}

/// Where `typed` belongs, if it is a name of ours that is not a parameter.
pub(super) fn misplaced(typed: &str) -> Option<String> {
    match typed {
        "preset" => Some(
            "a preset is a file: give it to the launch file as preset:=NAME, or to the node as --params-file".into(),
        ),
        "image" | "tensor" => Some(format!("it is a topic, so remap it with -r {typed}:=NAME")),
        _ => None,
    }
}

/// What to write in place of `typed`.
pub(super) fn advice(typed: &str, known: &[&Descriptor]) -> String {
    if let Some(advice) = misplaced(typed) {
        return advice;
    }
    let translated =
        KNOWN_ELSEWHERE.iter().find(|(theirs, ours)| *theirs == typed && known.iter().any(|it| it.name == *ours));
    match translated.map(|(_, ours)| *ours).or_else(|| misspelt(typed, known)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "remove it; docs/node.md lists the parameters".into(),
    }
}
