//! Fast DDS sends through a shared-memory segment of the sender's, 512 KiB by default. A tensor
//! overruns it, and is then lost or sent again.

use std::path::Path;

use super::{MIB, installed_config, segments, variable};

/// Below this, a 640x640 float tensor is lost now and then.
pub(crate) const SUFFICIENT_SEGMENT: u64 = 8 * MIB;

/// The variables that name a Fast DDS profile, in version 2 and in version 3.
pub(crate) const PROFILE_VARIABLES: [&str; 2] = ["FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"];

/// Looks up an environment variable.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) fn users_setting(variable: Environment) -> Option<String> {
    let files = ["DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml"];
    if let Some(file) = files.into_iter().find(|file| Path::new(file).exists()) {
        return Some(format!("./{file}"));
    }
    let mut names = PROFILE_VARIABLES.into_iter().chain(["FASTDDS_BUILTIN_TRANSPORTS"]);
    names.find_map(|name| Some(format!("{name}={}", variable(name)?)))
}

/// A segment that does not fit breaks shared memory altogether, and other nodes need room too.
pub(crate) fn segment_bytes(free_bytes: u64) -> u64 {
    (free_bytes / 3 / MIB * MIB).clamp(MIB / 2, 32 * MIB)
}

/// Where ROS keeps traffic on this machine it adds a UDP transport for that, and ours must not open another.
fn needs_udp(variable: Environment, distro: &str) -> bool {
    let by_old_switch = variable("ROS_LOCALHOST_ONLY").as_deref() == Some("1") && ["humble", "jazzy"].contains(&distro);
    let by_range = variable("ROS_AUTOMATIC_DISCOVERY_RANGE").as_deref() == Some("LOCALHOST") && distro != "humble";
    !(by_old_switch || by_range)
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
    let is_local = !needs_udp(&variable, &distro());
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
pub(crate) fn profile(bytes: u64) -> String {
    let udp = if needs_udp(&variable, &distro()) { "<transport_id>udp</transport_id>" } else { "" };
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

    fn environment(setting: &str) -> impl Fn(&str) -> Option<String> {
        move |name| setting.strip_prefix(name)?.strip_prefix('=').map(String::from)
    }

    #[test]
    fn the_users_own_settings_are_left_alone() {
        for setting in ["FASTRTPS_DEFAULT_PROFILES_FILE=a.xml", "FASTDDS_BUILTIN_TRANSPORTS=UDPv4"] {
            assert_eq!(users_setting(&environment(setting)).as_deref(), Some(setting));
        }
        assert_eq!(users_setting(&environment("")), None);
    }

    #[test]
    fn the_segment_leaves_room_in_a_small_container() {
        assert_eq!(segment_bytes(1000 * MIB), 32 * MIB);
        assert_eq!(segment_bytes(64 * MIB), 21 * MIB);
    }

    #[test]
    fn no_transport_is_opened_beside_a_local_one() {
        let with_udp = |setting, distro| needs_udp(&environment(setting), distro);
        assert!(!with_udp("ROS_LOCALHOST_ONLY=1", "humble"));
        assert!(!with_udp("ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST", "jazzy"));
        assert!(with_udp("ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST", "humble"));
        assert!(with_udp("ROS_AUTOMATIC_DISCOVERY_RANGE=SUBNET", "kilted"));
    }
}
