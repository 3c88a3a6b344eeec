//! The plans and maps that were used last.

use std::sync::Arc;

use super::maps::Maps;
use crate::error::Result;
use crate::plan::{Plan, Source};
use crate::recipe::{Calibration, CameraSettings, Recipe};

/// Kept beside those of the largest batch: enough for previews, and for a camera's few sizes.
const SPARE_PLANS: usize = 32;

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
    maps: Maps,
    most_entries: usize,
}

impl Cache {
    /// Makes room for a batch, so that none of its plans displaces another.
    pub fn expect(&mut self, entries: usize) {
        self.most_entries = self.most_entries.max(entries);
    }

    pub fn plan(&mut self, recipe: &Recipe, subject: Subject) -> Result<Arc<Plan>> {
        self.uses += 1;
        let map = subject.calibration().map(|calibration| self.maps.get(calibration)).transpose()?;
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

    /// Lets go of the maps that are not worth their memory, and of the plans that hold them.
    pub fn end_batch(&mut self) {
        for dropped in self.maps.end_batch() {
            self.plans.retain(|cached| cached.plan.map().is_none_or(|map| !Arc::ptr_eq(map, &dropped)));
        }
    }
}

impl Subject {
    fn calibration(&self) -> Option<&Calibration> {
        if let Self::Pixels { camera, .. } = self { camera.calibration.as_ref() } else { None }
    }
}
