//! How image_transport names a camera's topics.

/// People name the compressed topic itself as often as its base.
pub(crate) fn without_transport(topic: &str) -> &str {
    topic.strip_suffix("/compressed").filter(|base| !base.is_empty()).unwrap_or(topic)
}

pub(crate) fn compressed(topic: &str) -> String {
    format!("{}/compressed", without_transport(topic))
}

pub(crate) fn camera_info_beside(image_topic: &str) -> String {
    format!("{}/camera_info", without_transport(image_topic).rsplit_once('/').unwrap_or_default().0)
}
