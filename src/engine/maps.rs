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

struct CachedMap {
    calibration: Calibration,
    is_nearest: bool,
    /// `None` once it has been let go.
    map: Option<Arc<Map>>,
    last_batch: u64,
    /// Whether it has been used again after a pause, as that of a camera which takes turns is.
    has_come_back: bool,
}

#[derive(Default)]
pub(super) struct Maps {
    /// The one that was used last is at the end.
    cached: Vec<CachedMap>,
    batch: u64,
}

impl Maps {
    pub fn get(&mut self, calibration: &Calibration, is_nearest: bool) -> Result<Arc<Map>> {
        let is_wanted = |cached: &CachedMap| cached.is_nearest == is_nearest && cached.calibration == *calibration;
        let mut cached = match self.cached.iter().rposition(is_wanted) {
            Some(index) => self.cached.remove(index),
            None => CachedMap {
                calibration: calibration.clone(),
                is_nearest,
                map: None,
                last_batch: self.batch,
                has_come_back: false,
            },
        };
        let map = match &cached.map {
            Some(map) => map.clone(),
            None => cached.map.insert(Arc::new(Map::new(calibration, is_nearest)?)).clone(),
        };
        cached.has_come_back |= cached.last_batch + 1 < self.batch;
        cached.last_batch = self.batch;
        self.cached.push(cached);
        Ok(map)
    }

    /// Returns the maps that are no longer kept.
    pub fn end_batch(&mut self) -> Vec<Arc<Map>> {
        let mut spare_bytes = 0;
        let mut used_once = 0;
        let mut dropped = Vec::new();
        for spare in self.cached.iter_mut().rev().filter(|it| it.map.is_some() && it.last_batch < self.batch) {
            spare_bytes += Map::bytes_for(&spare.calibration);
            used_once += usize::from(!spare.has_come_back);
            let is_unlikely_to_come_back = !spare.has_come_back && used_once >= USED_ONCE;
            if spare_bytes > SPARE_BYTES || is_unlikely_to_come_back || self.batch - spare.last_batch > UNUSED_BATCHES {
                dropped.extend(spare.map.take());
            }
        }
        let forgotten = self.cached.len().saturating_sub(REMEMBERED);
        dropped.extend(self.cached.drain(..forgotten).filter_map(|cached| cached.map));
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
            let map = maps.get(&lens(number), false).unwrap();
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
