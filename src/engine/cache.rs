//! The plans and maps that were used last.

use std::sync::Arc;

use super::maps::Maps;
use crate::error::Result;
use crate::plan::{Plan, Source};
use crate::recipe::{CameraSettings, Recipe};

/// Kept beside those of the largest batch: enough for previews, and for a camera's few sizes.
const SPARE_PLANS: usize = 32;

/// What a plan fills its entry with.
#[derive(Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one, and is made for every frame")]
pub(super) enum Content {
    /// The camera has a calibration only if the frame is to be remapped by it.
    Pixels { camera: CameraSettings, source: Source, with_alpha: bool },
    /// Padding alone.
    Padding { size: [u32; 2] },
}

struct CachedPlan {
    content: Content,
    recipe: Recipe,
    plan: Arc<Plan>,
    last_use: u64,
}

#[derive(Default)]
pub(super) struct Cache {
    plans: Vec<CachedPlan>,
    uses: u64,
    maps: Maps,
    largest_batch: usize,
}

impl Cache {
    /// Makes room for a batch, so that none of its plans displaces another.
    pub fn reserve(&mut self, entries: usize) {
        self.largest_batch = self.largest_batch.max(entries);
    }

    pub fn plan(&mut self, recipe: &Recipe, content: Content) -> Result<Arc<Plan>> {
        self.uses += 1;
        // The map is looked up even for a plan that is cached, since that marks it as in use.
        let map = match &content {
            Content::Pixels { camera: CameraSettings { calibration: Some(calibration), .. }, .. } => {
                Some(self.maps.get(calibration)?)
            }
            _ => None,
        };
        let cached =
            self.plans.iter_mut().find(|cached| cached.content == content && cached.recipe.has_options_of(recipe));
        if let Some(cached) = cached {
            cached.last_use = self.uses;
            return Ok(cached.plan.clone());
        }

        let plan = Arc::new(match &content {
            Content::Pixels { camera, source, with_alpha } => {
                Plan::for_source(recipe, camera, *source, map.as_ref(), *with_alpha)?
            }
            Content::Padding { size } => Plan::blank(recipe, *size),
        });
        if self.plans.len() >= self.largest_batch + SPARE_PLANS
            && let Some(oldest) = (0..self.plans.len()).min_by_key(|&index| self.plans[index].last_use)
        {
            self.plans.swap_remove(oldest);
        }
        self.plans.push(CachedPlan { content, recipe: recipe.clone(), plan: plan.clone(), last_use: self.uses });
        Ok(plan)
    }

    /// Lets go of the maps that are not worth their memory, and of the plans that hold them.
    pub fn end_batch(&mut self) {
        for dropped in self.maps.end_batch() {
            self.plans.retain(|cached| cached.plan.map().is_none_or(|map| !Arc::ptr_eq(map, &dropped)));
        }
    }
}
