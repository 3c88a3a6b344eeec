//! The plans and maps that were used last.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::error::Result;
use crate::plan::{Map, Plan, Source};
use crate::recipe::{Calibration, CameraSettings, Recipe};

/// Kept beside those of the largest batch: enough for previews, and for a camera's few sizes.
const SPARE_PLANS: usize = 32;
/// A map takes megabytes, so more than the fewest are kept only once one has had to be made twice.
const MAPS: RangeInclusive<usize> = 4..=32;

#[derive(Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one, and is made for every frame")]
pub(super) enum Subject {
    /// The camera has a calibration only if the frame is to be remapped by it.
    Pixels {
        camera: CameraSettings,
        source: Source,
        with_alpha: bool,
    },
    Nothing {
        size: [u32; 2],
    },
}

struct Cached {
    subject: Subject,
    recipe: Recipe,
    plan: Arc<Plan>,
    last_use: u64,
}

#[derive(Default)]
pub(super) struct Cache {
    plans: Vec<Cached>,
    uses: u64,
    /// The most recent is at the end. A calibration is remembered for longer than its map.
    maps: Vec<(Calibration, Option<Arc<Map>>)>,
    maps_made_again: usize,
    most_entries: usize,
}

impl Cache {
    /// Makes room for a batch, so that none of its plans displaces another.
    pub fn expect(&mut self, entries: usize) {
        self.most_entries = self.most_entries.max(entries);
    }

    pub fn plan(&mut self, recipe: &Recipe, subject: Subject) -> Result<Arc<Plan>> {
        self.uses += 1;
        let map = subject.calibration().map(|calibration| self.map(calibration)).transpose()?;
        if let Some(cached) = self.plans.iter_mut().find(|it| it.subject == subject && it.recipe.has_options_of(recipe))
        {
            cached.last_use = self.uses;
            return Ok(cached.plan.clone());
        }
        let plan = Arc::new(match &subject {
            Subject::Pixels { camera, source, with_alpha } => {
                Plan::for_source(recipe, camera, *source, map.as_ref(), *with_alpha)?
            }
            Subject::Nothing { size } => Plan::blank(recipe, *size),
        });
        let oldest = (0..self.plans.len()).min_by_key(|&index| self.plans[index].last_use);
        if let Some(oldest) = oldest.filter(|_| self.plans.len() >= self.most_entries + SPARE_PLANS) {
            self.plans.swap_remove(oldest);
        }
        self.plans.push(Cached { subject, recipe: recipe.clone(), plan: plan.clone(), last_use: self.uses });
        Ok(plan)
    }

    fn map(&mut self, calibration: &Calibration) -> Result<Arc<Map>> {
        let known = self.maps.iter().position(|(known, _)| known == calibration).map(|index| self.maps.remove(index));
        self.maps_made_again += usize::from(matches!(known, Some((_, None))));
        let map = match known {
            Some((_, Some(map))) => map,
            _ => Arc::new(Map::new(calibration)?),
        };
        self.maps.push((calibration.clone(), Some(map.clone())));
        let kept = (MAPS.start() + self.maps_made_again).min(*MAPS.end());
        for stale in self.maps.iter_mut().rev().skip(kept).filter_map(|(_, map)| map.take()) {
            self.plans.retain(|cached| cached.plan.map().is_none_or(|map| !Arc::ptr_eq(map, &stale)));
        }
        self.maps.drain(..self.maps.len().saturating_sub(*MAPS.end()));
        Ok(map)
    }
}

impl Subject {
    fn calibration(&self) -> Option<&Calibration> {
        if let Self::Pixels { camera, .. } = self { camera.calibration.as_ref() } else { None }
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

    #[test]
    fn cameras_that_take_turns_keep_their_maps_and_past_calibrations_do_not() {
        let mut cache = Cache::default();
        let mut round = |lenses: std::ops::Range<u32>| Vec::from_iter(lenses.map(|n| cache.map(&lens(n)).unwrap()));
        let past = round(100..200);
        assert_eq!(past.iter().filter(|map| Arc::strong_count(map) > 1).count(), *MAPS.start());
        let [_, second, third] = [(); 3].map(|()| round(0..12));
        assert!(second.iter().zip(&third).all(|(a, b)| Arc::ptr_eq(a, b)));
    }
}
