//! The calibration files that a recipe was made with.

use std::collections::BTreeMap;

use super::{Calibration, CalibrationError};

/// Calibrations by their `camera_info_url`. Each file is read once, so a recipe that is made again with the same
/// value has the same numbers, whatever has become of the files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CalibrationFiles(pub BTreeMap<String, Calibration>);

impl CalibrationFiles {
    pub(crate) fn read(&mut self, url: &str) -> Result<Calibration, CalibrationError> {
        if !self.0.contains_key(url) {
            self.0.insert(url.into(), Calibration::read(url)?);
        }
        Ok(self.0[url].clone())
    }
}
