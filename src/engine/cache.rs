//! The plans and maps that were used last.

use std::sync::{Arc, Weak};

use crate::error::Result;
use crate::plan::{Map, Plan, Source};
use crate::recipe::{Calibration, CameraSettings, Recipe};

/// Kept beside those of the largest batch: enough for previews, and for a camera's few sizes.
const SPARE_PLANS: usize = 32;
/// Kept beside those of the batch with the most calibrations. A map takes megabytes.
const SPARE_MAPS: usize = 3;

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
    /// A map lives for as long as a plan that uses it. The most recent is at the end.
    maps: Vec<(Calibration, Weak<Map>)>,
    most_entries: usize,
    most_calibrations: usize,
}

impl Cache {
    /// Makes room for a batch, so that none of its plans displaces another.
    pub fn expect<'a>(&mut self, subjects: impl ExactSizeIterator<Item = Option<&'a Subject>>) {
        self.most_entries = self.most_entries.max(subjects.len());
        let mut calibrations = Vec::new();
        for calibration in subjects.filter_map(|subject| subject?.calibration()) {
            if !calibrations.contains(&calibration) {
                calibrations.push(calibration);
            }
        }
        self.most_calibrations = self.most_calibrations.max(calibrations.len());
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
        let map = match known.and_then(|(_, map)| map.upgrade()) {
            Some(map) => map,
            None => Arc::new(Map::new(calibration)?),
        };
        self.maps.push((calibration.clone(), Arc::downgrade(&map)));
        if self.maps.len() > self.most_calibrations + SPARE_MAPS {
            let (_, oldest) = self.maps.remove(0);
            self.plans.retain(|cached| cached.plan.map().is_none_or(|map| Arc::as_ptr(map) != oldest.as_ptr()));
        }
        Ok(map)
    }
}

impl Subject {
    fn calibration(&self) -> Option<&Calibration> {
        if let Self::Pixels { camera, .. } = self { camera.calibration.as_ref() } else { None }
    }
}
