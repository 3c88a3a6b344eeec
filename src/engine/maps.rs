//! The maps that frames were last rectified by. Each takes megabytes, and as long to make as dozens of tensors.

use std::sync::Arc;

use crate::error::Result;
use crate::plan::Map;
use crate::recipe::Calibration;

/// What is kept beside the maps of the latest batch, for cameras that take turns.
const SPARE_BYTES: u64 = 384 << 20;
/// A zoom lens never comes back to a calibration, so only this many maps are kept that have been used but once.
const USED_ONCE: usize = 4;
/// A map goes when so many batches have done without it.
const UNUSED_BATCHES: u64 = 300;
/// Calibrations are remembered for longer than their maps, so that one which comes back is recognised.
const REMEMBERED: usize = 256;

struct Known {
    calibration: Calibration,
    map: Option<Arc<Map>>,
    last_batch: u64,
    has_come_back: bool,
}

#[derive(Default)]
pub(super) struct Maps {
    /// The one that was used last is at the end.
    known: Vec<Known>,
    batch: u64,
}

impl Maps {
    pub fn get(&mut self, calibration: &Calibration) -> Result<Arc<Map>> {
        let place = self.known.iter().rposition(|known| known.calibration == *calibration);
        let earlier = place.map(|place| self.known.remove(place));
        let has_come_back = earlier.as_ref().is_some_and(|it| it.has_come_back || it.last_batch + 1 < self.batch);
        let map = match earlier.and_then(|earlier| earlier.map) {
            Some(map) => map,
            None => Arc::new(Map::new(calibration)?),
        };
        let calibration = calibration.clone();
        self.known.push(Known { calibration, map: Some(map.clone()), last_batch: self.batch, has_come_back });
        Ok(map)
    }

    /// Returns the maps that are no longer kept.
    pub fn end_batch(&mut self) -> Vec<Arc<Map>> {
        let (mut bytes, mut used_once) = (0, 0);
        let mut dropped = Vec::new();
        for known in self.known.iter_mut().rev().filter(|it| it.map.is_some() && it.last_batch < self.batch) {
            bytes += Map::bytes_for(&known.calibration);
            used_once += usize::from(!known.has_come_back);
            let is_unlikely = !known.has_come_back && used_once >= USED_ONCE;
            if bytes > SPARE_BYTES || is_unlikely || self.batch - known.last_batch > UNUSED_BATCHES {
                dropped.extend(known.map.take());
            }
        }
        let forgotten = self.known.len().saturating_sub(REMEMBERED);
        dropped.extend(self.known.drain(..forgotten).filter_map(|known| known.map));
        self.batch += 1;
        dropped
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recipe::CameraInfo;

    fn lens(number: u32) -> Calibration {
        let (k, r) = ([8.0, 0.0, 4.0, 0.0, 8.0, 4.0, 0.0, 0.0, 1.0], [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]);
        let p = [8.0, 0.0, 4.0, 0.0, 0.0, 8.0, 4.0, 0.0, 0.0, 0.0, 1.0, 0.0];
        let (distortion_model, d) = ("plumb_bob".into(), vec![f64::from(number + 1) / 1000.0, 0.0, 0.0, 0.0, 0.0]);
        Calibration::new(CameraInfo { width: 8, height: 8, distortion_model, d, k, r, p, ..Default::default() })
            .unwrap()
    }

    fn in_turn(maps: &mut Maps, lenses: impl IntoIterator<Item = u32>) -> Vec<Arc<Map>> {
        let batch = |number| {
            let map = maps.get(&lens(number)).unwrap();
            maps.end_batch();
            map
        };
        lenses.into_iter().map(batch).collect()
    }

    fn kept(maps: &[Arc<Map>]) -> usize {
        maps.iter().filter(|map| Arc::strong_count(map) > 1).count()
    }

    #[test]
    fn cameras_that_take_turns_keep_their_maps_and_past_calibrations_do_not() {
        let mut maps = Maps::default();
        assert_eq!(kept(&in_turn(&mut maps, 100..200)), USED_ONCE);
        let [_, second, third] = [(); 3].map(|()| in_turn(&mut maps, 0..12));
        assert!(second.iter().zip(&third).all(|(a, b)| Arc::ptr_eq(a, b)));
        drop(second);
        in_turn(&mut maps, [0; UNUSED_BATCHES as usize + 1]);
        assert_eq!(kept(&third), 1);
    }
}
