//! The plans and maps that were used last.

use std::collections::HashMap;
use std::sync::Arc;

use super::maps::Maps;
use crate::error::Result;
use crate::plan::{Map, Plan, Planning, Source};
use crate::recipe::{CameraSettings, ChannelKind, ChannelRecipe, ChannelSettings, Recipe};

/// Kept beside those of the largest batch: enough for previews, and for a camera's few sizes.
const SPARE_PLANS: usize = 32;

/// What a plan fills its entry with.
#[derive(Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one, and is made for every frame")]
pub(super) enum Content {
    /// The camera has a calibration only if the frame is to be remapped by it.
    Pixels { camera: CameraSettings, kind: ChannelKind, source: Source, with_alpha: bool },
    /// Padding alone, for a camera with these settings.
    Padding { size: [u32; 2], own: ChannelSettings, kind: ChannelKind },
}

/// The size and the crop, in which most plans differ.
type Key = ([u32; 2], Option<[u32; 4]>);

impl Content {
    /// Padding for the place of an entry with these channels.
    pub fn padding(size: [u32; 2], channels: &ChannelRecipe) -> Self {
        Self::Padding { size, own: channels.own.clone(), kind: channels.kind }
    }

    fn key(&self) -> Key {
        match self {
            Self::Pixels { camera, source, .. } => ([source.width, source.height], camera.crop),
            Self::Padding { size, .. } => (*size, None),
        }
    }
}

struct CachedPlan {
    content: Content,
    recipe: Recipe,
    plan: Arc<Plan>,
    last_use: u64,
}

#[derive(Default)]
pub(super) struct Cache {
    plans: HashMap<Key, Vec<CachedPlan>>,
    count: usize,
    uses: u64,
    uses_before_batch: u64,
    /// The most look-ups that one batch has made, which the limit on its entries bounds.
    largest_batch: usize,
    maps: Maps,
}

impl Cache {
    /// The map that this camera's frames are remapped by. It counts as in use.
    pub fn map(&mut self, recipe: &Recipe, camera: &CameraSettings, kind: ChannelKind) -> Result<Option<Arc<Map>>> {
        let Some(calibration) = &camera.calibration else { return Ok(None) };
        self.maps.get(calibration, kind.picks_depths(recipe.options(), &camera.channels)).map(Some)
    }

    pub fn plan(&mut self, recipe: &Recipe, content: Content) -> Result<Arc<Plan>> {
        self.uses += 1;
        let map =
            if let Content::Pixels { camera, kind, .. } = &content { self.map(recipe, camera, *kind)? } else { None };
        let mut alike = self.plans.get_mut(&content.key()).into_iter().flatten();
        if let Some(cached) = alike.find(|cached| cached.content == content && cached.recipe.has_options_of(recipe)) {
            cached.last_use = self.uses;
            return Ok(cached.plan.clone());
        }

        let plan = Arc::new(match content {
            Content::Pixels { ref camera, kind, source, with_alpha } => {
                let channels = recipe.channels_for(&camera.channels, kind)?;
                Planning { recipe, camera, channels, source, map, with_alpha }.plan(camera.crop)?
            }
            Content::Padding { size, ref own, kind } => Plan::blank(recipe, recipe.channels_for(own, kind)?, size),
        });
        let alike = self.plans.entry(content.key()).or_default();
        alike.push(CachedPlan { content, recipe: recipe.clone(), plan: plan.clone(), last_use: self.uses });
        self.count += 1;
        Ok(plan)
    }

    /// Lets go of the maps that are not worth their memory with the plans that hold them, and of the oldest plans.
    pub fn end_batch(&mut self) {
        for dropped in self.maps.end_batch() {
            self.retain(|cached| cached.plan.map().is_none_or(|map| !Arc::ptr_eq(map, &dropped)));
        }
        self.trim();
    }

    /// Keeps the plans that were used last.
    pub fn trim(&mut self) {
        self.largest_batch = self.largest_batch.max((self.uses - self.uses_before_batch) as usize);
        self.uses_before_batch = self.uses;
        let room = self.largest_batch + SPARE_PLANS;
        if self.count > room {
            let mut last_uses: Vec<_> = self.plans.values().flatten().map(|cached| cached.last_use).collect();
            let oldest_kept = *last_uses.select_nth_unstable(self.count - room).1;
            self.retain(|cached| cached.last_use >= oldest_kept);
        }
    }

    fn retain(&mut self, is_kept: impl Fn(&CachedPlan) -> bool) {
        self.plans.values_mut().for_each(|alike| alike.retain(&is_kept));
        self.plans.retain(|_, alike| !alike.is_empty());
        self.count = self.plans.values().map(Vec::len).sum();
    }
}
