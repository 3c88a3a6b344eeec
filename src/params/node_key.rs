//! Which nodes a key in a parameter file means.

/// Whether `key` selects the node of this full name, as in rclcpp: `*` stands for one part of the
/// name and `**` for any number of them.
pub(super) fn selects(key: &str, node: &str) -> bool {
    let name = parts(node);
    // matched[n]: the key so far can stand for the first n parts.
    let mut matched: Vec<bool> = (0..=name.len()).map(|count| count == 0).collect();
    for pattern in parts(key) {
        matched = (0..=name.len())
            .map(|count| match pattern {
                "**" => matched[..=count].contains(&true),
                _ => count > 0 && matched[count - 1] && (pattern == "*" || pattern == name[count - 1]),
            })
            .collect();
    }
    matched[name.len()]
}

/// Whether `key` could select a node with this name in some namespace.
pub(super) fn selects_in_some_namespace(key: &str, name: &str) -> bool {
    parts(key).last().is_some_and(|last| ["**", "*", name].contains(last))
}

/// Whether `key` selects other nodes too, so that it may hold parameters that are not ours.
pub(super) fn is_shared(key: &str) -> bool {
    parts(key).last().is_some_and(|last| ["**", "*"].contains(last))
}

/// Whether `key` ends in a slip of the pen for this node's name.
pub(super) fn is_misspelt(key: &str, node: &str) -> bool {
    let distance = parts(key).last().zip(parts(node).last()).map(|(typed, name)| strsim::osa_distance(typed, name));
    // A digit more or less is how several cameras' nodes are told apart.
    matches!(distance, Some(1 | 2)) && !format!("{key}{node}").contains(|character: char| character.is_ascii_digit())
}

fn parts(name: &str) -> Vec<&str> {
    name.split('/').filter(|part| !part.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_select_as_in_rclcpp() {
        let node = "/front/image_to_tensor";
        for key in ["/**", "/**/image_to_tensor", "/*/image_to_tensor", "/front/*", "front/image_to_tensor"] {
            assert!(selects(key, node), "{key}");
        }
        for key in ["/*", "image_to_tensor", "/rear/*", "/*/*/image_to_tensor", "/front", ""] {
            assert!(!selects(key, node), "{key}");
        }
        assert!(selects("/**/image_to_tensor", "/image_to_tensor"));
    }
}
