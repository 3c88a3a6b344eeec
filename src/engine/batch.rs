//! A batch's entries, their plans, and the cache that those come from.

use std::sync::Arc;

use crate::backend::{Lines, Task};
use crate::base::limits;
use crate::error::{Error, Result};
use crate::frame::Frame;
use crate::plan::{Plan, Source};
use crate::recipe::{CameraSettings, Recipe};
use crate::tensor::{Padding, TensorInfo};

/// Enough for several cameras with their previews; a camera that keeps changing size cannot grow it.
const CACHED_PLANS: usize = 32;

/// What one entry of a tensor is made from. A [`Frame`] or an `Option<Frame>` serves as one.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    frame: Option<Frame<'a>>,
    camera: Option<&'a CameraSettings>,
    region: Option<[u32; 4]>,
}

impl<'a> Entry<'a> {
    /// The whole frame, read with the recipe's camera settings.
    pub fn new(frame: Frame<'a>) -> Self {
        Some(frame).into()
    }

    /// With these camera settings in place of the recipe's.
    pub fn with_camera(self, camera: &'a CameraSettings) -> Self {
        Self { camera: Some(camera), ..self }
    }

    /// Of this `[x, y, width, height]` of the frame, in place of the camera's `crop`.
    pub fn with_region(self, region: [u32; 4]) -> Self {
        Self { region: Some(region), ..self }
    }
}

impl<'a> From<Frame<'a>> for Entry<'a> {
    fn from(frame: Frame<'a>) -> Self {
        Self::new(frame)
    }
}

/// `None` gives an entry that is all padding, with an empty letterbox.
impl<'a> From<Option<Frame<'a>>> for Entry<'a> {
    fn from(frame: Option<Frame<'a>>) -> Self {
        Self { frame, camera: None, region: None }
    }
}

/// Entries that are planned and ready to run. See [`Engine::plan`](super::Engine::plan).
pub struct Batch<'a> {
    info: TensorInfo,
    entries: Vec<(Arc<Plan>, Lines<'a>)>,
}

impl Batch<'_> {
    /// What the tensor will hold.
    pub fn info(&self) -> &TensorInfo {
        &self.info
    }

    pub(crate) fn plans(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.entries.iter().map(|(plan, _)| plan)
    }

    /// Gives `write` the work that remains for a buffer that holds `padding`, and keeps that up to date.
    pub(crate) fn write(&self, padding: &mut Padding, write: impl FnOnce(&[Task]) -> Result<()>) -> Result<()> {
        let before = std::mem::take(padding);
        let entries = self.entries.iter().enumerate();
        let tasks =
            entries.map(|(n, (plan, lines))| Task { plan, lines: *lines, is_padded: before.is_in_place(n, plan) });
        write(&tasks.collect::<Vec<_>>())?;
        *padding = Padding::of(self.plans());
        Ok(())
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum Subject {
    Pixels { source: Source, camera: CameraSettings, with_alpha: bool },
    Nothing { size: [u32; 2] },
}

/// The plans used last, the most recent at the end.
#[derive(Default)]
pub(crate) struct Planner(Vec<(Recipe, Subject, Arc<Plan>)>);

impl Planner {
    pub fn plan(&mut self, recipe: &Recipe, subject: Subject) -> Result<Arc<Plan>> {
        let plan = match self.0.iter().rposition(|cached| cached.1 == subject && cached.0 == *recipe) {
            Some(position) => self.0.remove(position).2,
            None => Arc::new(match &subject {
                Subject::Pixels { source, camera, with_alpha } => {
                    Plan::for_source(recipe, camera, *source, *with_alpha)?
                }
                Subject::Nothing { size } => Plan::blank(recipe, *size),
            }),
        };
        if self.0.len() == CACHED_PLANS {
            self.0.remove(0);
        }
        self.0.push((recipe.clone(), subject, plan.clone()));
        Ok(plan)
    }

    /// Nothing, for an entry without a frame.
    fn entry<'a>(&mut self, recipe: &Recipe, entry: &Entry<'a>) -> Result<Option<(Arc<Plan>, Lines<'a>)>> {
        let Some(frame) = entry.frame else { return Ok(None) };
        let mut camera = entry.camera.cloned().unwrap_or_else(|| recipe.camera());
        camera.crop = entry.region.or(camera.crop);
        camera.check()?;
        let frame = frame.read_as(camera.input_encoding)?;
        let source = Source::of_frame(&frame.format(), &camera);
        Ok(Some((self.plan(recipe, Subject::Pixels { source, camera, with_alpha: false })?, Lines::of(&frame))))
    }

    pub fn batch<'a>(&mut self, recipe: &Recipe, entries: &[Entry<'a>]) -> Result<Batch<'a>> {
        if entries.len() > limits::BATCH {
            return Err(Error::BatchSize(entries.len()));
        }
        let planned = entries.iter().map(|entry| self.entry(recipe, entry)).collect::<Result<Vec<_>>>()?;
        let size @ [width, height] = planned.iter().flatten().next().ok_or(Error::BatchSize(0))?.0.size();
        if !recipe.fits(entries.len(), size) {
            return Err(Error::TensorTooLarge { entries: entries.len(), width, height });
        }
        let mut entries = Vec::with_capacity(planned.len());
        for (entry, planned) in planned.into_iter().enumerate() {
            let (plan, lines) = match planned {
                Some(planned) => planned,
                None => (self.plan(recipe, Subject::Nothing { size })?, Lines::default()),
            };
            if plan.size() != size {
                return Err(Error::MixedShapes { entry, expected: size, found: plan.size() });
            }
            entries.push((plan, lines));
        }
        let letterboxes = entries.iter().map(|(plan, _)| plan.letterbox()).collect();
        Ok(Batch { info: TensorInfo::new(recipe, size, letterboxes), entries })
    }
}
