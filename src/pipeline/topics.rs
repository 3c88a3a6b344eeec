//! How image_transport names a camera's topics.

use crate::settings::Transport;

/// People name the compressed topic itself as often as its base.
pub(crate) fn without_transport(topic: &str) -> &str {
    let base = topic.strip_suffix("/compressed").or(topic.strip_suffix("/compressedDepth"));
    base.filter(|base| !base.is_empty()).unwrap_or(topic)
}

/// The sub-topic of this transport. `raw` has none, and gives the usual one. Depth that is named as such stays so.
pub(crate) fn compressed(topic: &str, transport: Transport) -> String {
    let is_depth = transport == Transport::CompressedDepth || topic.ends_with("/compressedDepth");
    format!(
        "{}/{}",
        without_transport(topic),
        if is_depth { Transport::CompressedDepth } else { Transport::Compressed }
    )
}

pub(crate) fn camera_info_beside(image_topic: &str) -> String {
    format!("{}/camera_info", without_transport(image_topic).rsplit_once('/').unwrap_or_default().0)
}
