//! Fast DDS sends through a shared-memory segment of the sender's, 512 KiB by default. A tensor
//! overruns it, and is then lost or sent again.

use std::path::Path;

use super::{MIB, installed_config, segments, variable};

/// Below this, a 640x640 float tensor is lost now and then.
pub(crate) const SUFFICIENT_SEGMENT: u64 = 8 * MIB;

/// The variables that name a Fast DDS profile, in version 2 and in version 3.
pub(crate) const PROFILE_VARIABLES: [&str; 2] = ["FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"];

/// What a node does about its segment.
#[derive(Debug, PartialEq)]
pub(crate) enum Arrangement {
    /// It changes nothing, because of this setting of the user's.
    LeftToUser(String),
    /// It gives Fast DDS a segment of this many bytes, and a UDP transport unless the rmw layer adds its own.
    Segment { bytes: u64, with_udp: bool },
}

impl Arrangement {
    pub fn for_this_process() -> Self {
        let files = ["DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml"];
        if let Some(file) = files.into_iter().find(|file| Path::new(file).exists()) {
            return Self::LeftToUser(format!("./{file}"));
        }
        Self::new(&variable, &distro(), segments::free_bytes())
    }

    fn new(variable: &dyn Fn(&str) -> Option<String>, distro: &str, free_bytes: u64) -> Self {
        for name in PROFILE_VARIABLES.into_iter().chain(["FASTDDS_BUILTIN_TRANSPORTS"]) {
            if let Some(value) = variable(name) {
                return Self::LeftToUser(format!("{name}={value}"));
            }
        }
        // Where ROS keeps traffic on this machine it adds a UDP transport for that, and ours must not open another.
        let by_old_switch =
            variable("ROS_LOCALHOST_ONLY").as_deref() == Some("1") && ["humble", "jazzy"].contains(&distro);
        let by_range = variable("ROS_AUTOMATIC_DISCOVERY_RANGE").as_deref() == Some("LOCALHOST") && distro != "humble";
        // A segment that does not fit breaks shared memory altogether, and other nodes need room too.
        let bytes = (free_bytes / 3 / MIB * MIB).clamp(MIB / 2, 32 * MIB);
        Self::Segment { bytes, with_udp: !(by_old_switch || by_range) }
    }
}

fn distro() -> String {
    option_env!("ROS_DISTRO").map(String::from).or_else(|| variable("ROS_DISTRO")).unwrap_or_default()
}

/// The one of [`PROFILE_VARIABLES`] that this ROS reads.
pub(crate) fn profile_variable() -> &'static str {
    if matches!(distro().as_str(), "humble" | "jazzy") { PROFILE_VARIABLES[0] } else { PROFILE_VARIABLES[1] }
}

/// What a camera needs in order to send large frames.
pub(crate) fn advice_for_camera() -> String {
    // There ROS adds a transport for loopback, and the usual profile's would open the other interfaces.
    let is_local = distro() == "humble" && variable("ROS_LOCALHOST_ONLY").as_deref() == Some("1");
    let file =
        installed_config(if is_local { "fastdds_large_images_localhost.xml" } else { "fastdds_large_images.xml" });
    format!("start the camera after `export {}={file}`", profile_variable())
}

/// The advice for a segment that had to be small.
pub(crate) fn shortage() -> String {
    format!(
        "/dev/shm is short of room ({} MiB free) or not writable, so large messages may be slow or lost: free it with `fastdds shm clean`, \
         or give Docker --ipc host or --shm-size 256m",
        segments::free_bytes() / MIB
    )
}

/// A Fast DDS profile that changes the transports and nothing about discovery.
pub(crate) fn profile(bytes: u64, with_udp: bool) -> String {
    let udp = if with_udp { "<transport_id>udp</transport_id>" } else { "" };
    format!(
        r#"<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>shm</transport_id><type>SHM</type><segment_size>{bytes}</segment_size>
    </transport_descriptor>
    <transport_descriptor><transport_id>udp</transport_id><type>UDPv4</type></transport_descriptor>
  </transport_descriptors>
  <participant profile_name="image_to_tensor" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>shm</transport_id>{udp}</userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>"#
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arrange(setting: &str, distro: &str, free_mib: u64) -> Arrangement {
        let variable = |name: &str| setting.strip_prefix(name)?.strip_prefix('=').map(String::from);
        Arrangement::new(&variable, distro, free_mib * MIB)
    }

    #[test]
    fn the_users_own_settings_are_left_alone() {
        for setting in ["FASTRTPS_DEFAULT_PROFILES_FILE=a.xml", "FASTDDS_BUILTIN_TRANSPORTS=UDPv4"] {
            assert_eq!(arrange(setting, "jazzy", 1000), Arrangement::LeftToUser(setting.into()));
        }
    }

    #[test]
    fn the_segment_leaves_room_in_a_small_container() {
        let segment = |mib| Arrangement::Segment { bytes: mib * MIB, with_udp: true };
        assert_eq!(arrange("", "jazzy", 1000), segment(32));
        assert_eq!(arrange("", "jazzy", 64), segment(21));
    }

    #[test]
    fn no_transport_is_opened_beside_a_local_one() {
        let with_udp =
            |setting, distro| matches!(arrange(setting, distro, 64), Arrangement::Segment { with_udp: true, .. });
        assert!(!with_udp("ROS_LOCALHOST_ONLY=1", "humble"));
        assert!(!with_udp("ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST", "jazzy"));
        assert!(with_udp("ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST", "humble"));
        assert!(with_udp("ROS_AUTOMATIC_DISCOVERY_RANGE=SUBNET", "kilted"));
    }
}
