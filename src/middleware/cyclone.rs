//! Cyclone DDS sends through UDP even on one machine, so the receiver's socket must hold a whole frame.

use std::fs;

use super::{MIB, installed_config, open_files, variable};

pub(crate) const CONFIGURATION: &str = "CYCLONEDDS_URI";
const BUFFER_SETTING: &str = "SocketReceiveBufferSize";
const WANTED_BUFFER: u64 = 32 * MIB;
/// The kernel doubles what it grants, so this much holds a 1080p frame.
const SUFFICIENT_BUFFER: u64 = 4 * MIB;

pub(super) fn users_setting() -> Option<String> {
    let users = variable(CONFIGURATION)?;
    // The variable is a list of files and of pieces of XML.
    let text = |part: &str| fs::read_to_string(part.trim().trim_start_matches("file://")).unwrap_or(part.into());
    users.split(',').any(|part| sets_buffer(&text(part))).then(|| format!("{CONFIGURATION}={users}"))
}

/// The user's configuration, with a large receive buffer added.
pub(crate) fn configuration() -> String {
    let users = variable(CONFIGURATION).map(|users| format!(",{users}")).unwrap_or_default();
    // With `max`, Cyclone takes what the kernel allows. With `min` it would refuse to start on less.
    let buffer = format!("<{BUFFER_SETTING} max=\"{WANTED_BUFFER}B\"/>");
    format!("<CycloneDDS><Domain><Internal>{buffer}</Internal></Domain></CycloneDDS>{users}")
}

fn sets_buffer(xml: &str) -> bool {
    let mut outside_comments = xml.split("-->").filter_map(|part| part.split("<!--").next());
    outside_comments.any(|part| part.to_lowercase().contains(&BUFFER_SETTING.to_lowercase()))
}

/// The largest receive buffer that the kernel grants.
pub(crate) fn rmem_max() -> Option<u64> {
    fs::read_to_string("/proc/sys/net/core/rmem_max").ok()?.trim().parse().ok()
}

/// The command that raises the kernel's limit, unless that is as high as a node can use.
pub(crate) fn shortage() -> Option<String> {
    let found = match rmem_max() {
        Some(WANTED_BUFFER..) => return None,
        Some(bytes) => format!("only {bytes}"),
        None => "hidden from this container".into(),
    };
    Some(format!(
        "Cyclone DDS loses the frames that do not fit its socket, and net.core.rmem_max is {found}. \
         Run `sudo sysctl -w net.core.rmem_max={WANTED_BUFFER}` on the host, and start this node again"
    ))
}

/// Whether frames of an ordinary size will be lost.
pub(crate) fn is_short_of_room() -> bool {
    rmem_max().is_some_and(|bytes| bytes < SUFFICIENT_BUFFER)
}

/// What another process needs in order to receive tensors.
pub(crate) fn advice_for_subscribers() -> String {
    let file = installed_config("cyclonedds_large_images.xml");
    format!(
        "start each subscriber of `tensor` after `export {CONFIGURATION}=file://{file}${{{CONFIGURATION}:+,${CONFIGURATION}}}`"
    )
}

/// The packets that the kernel has thrown away because one of this process's sockets was full.
pub(crate) fn dropped_packets() -> u64 {
    const INODE: usize = 9;
    let own: Vec<_> = open_files().collect();
    let drops = |socket: &str| {
        let fields: Vec<_> = socket.split_whitespace().collect();
        let is_own = own.contains(&format!("socket:[{}]", fields.get(INODE)?).into());
        fields.last()?.parse::<u64>().ok().filter(|_| is_own)
    };
    let tables = ["udp", "udp6"].map(|table| fs::read_to_string(format!("/proc/self/net/{table}")).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).filter_map(drops).sum()
}
