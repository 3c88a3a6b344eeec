//! The file that a `camera_info_url` names, by camera_info_manager's rules.

use std::env;
use std::path::{Path, PathBuf};

use crate::params::shortened;

pub(super) fn resolve(url: &str) -> Result<PathBuf, String> {
    let url = with_variables_replaced(url)?;
    let Some((scheme, rest)) = url.split_once("://") else { return with_home_replaced(&url) };
    match scheme.to_ascii_lowercase().as_str() {
        "file" => with_home_replaced(rest),
        "package" => in_package(rest),
        _ => Err("only a path, a file:// URL or a package:// URL can be read".into()),
    }
}

fn with_variables_replaced(url: &str) -> Result<String, String> {
    if url.contains("${NAME}") {
        return Err("${NAME} stands for the camera's name, which only its driver knows: write the name itself".into());
    }
    if !url.contains("${ROS_HOME}") {
        return Ok(url.into());
    }
    let ros_home = match env::var_os("ROS_HOME").filter(|folder| !folder.is_empty()) {
        Some(folder) => PathBuf::from(folder),
        None => home()?.join(".ros"),
    };
    Ok(url.replace("${ROS_HOME}", &ros_home.to_string_lossy()))
}

fn with_home_replaced(path: &str) -> Result<PathBuf, String> {
    match Path::new(path).strip_prefix("~") {
        Ok(rest) => Ok(home()?.join(rest)),
        Err(_) => Ok(path.into()),
    }
}

fn home() -> Result<PathBuf, String> {
    env::home_dir().ok_or("the home folder is unknown: give the file's full path".into())
}

/// `location` is a package's name, and then a path within its share folder.
fn in_package(location: &str) -> Result<PathBuf, String> {
    let (package, path) = location.split_once('/').ok_or("it names no file: write package://PACKAGE/PATH")?;
    let prefixes = env::var_os("AMENT_PREFIX_PATH").unwrap_or_default();
    let has_package = |share: &PathBuf| share.join("ament_index/resource_index/packages").join(package).is_file();
    match env::split_paths(&prefixes).map(|prefix| prefix.join("share")).find(has_package) {
        Some(share) => Ok(share.join(package).join(path.trim_start_matches('/'))),
        None => Err(format!(
            "the package {:?} is not in AMENT_PREFIX_PATH: source its workspace, or give the file's full path",
            shortened(package)
        )),
    }
}
