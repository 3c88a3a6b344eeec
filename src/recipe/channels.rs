//! What one camera's pixels become in the tensor: their filter, channels, padding and normalisation.

use std::fmt;
use std::sync::Arc;

use super::choices::Interpolation;
use super::normalization::Normalization;
use super::options::RecipeOptions;
use super::pad_value::PadValue;
use super::values::Values;
use crate::frame::ColorOrder;
use crate::params::{ParameterError, Parameters};

/// Depth cameras do not see so far, so a larger number was meant for pixels or millimetres.
const MOST_METRES: f64 = 100.0;

/// What a camera has in place of the recipe's parameters of these names.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`RecipeOptions` describes them")]
pub struct ChannelSettings {
    pub interpolation: Option<Interpolation>,
    pub color_order: Option<ColorOrder>,
    pub pad_value: Option<PadValue>,
    pub divide_by: Option<f64>,
    pub mean: Option<Vec<f64>>,
    pub std: Option<Vec<f64>>,
}

impl ChannelSettings {
    /// Takes from `options` the parameters that are the camera's own.
    pub(crate) fn among(options: &RecipeOptions, is_own: impl Fn(&str) -> bool) -> Self {
        Self {
            interpolation: is_own("interpolation").then_some(options.interpolation),
            color_order: is_own("color_order").then_some(options.color_order),
            pad_value: is_own("pad_value").then_some(options.pad_value),
            divide_by: is_own("divide_by").then_some(options.divide_by),
            mean: is_own("mean").then(|| options.mean.clone()),
            std: is_own("std").then(|| options.std.clone()),
        }
    }
}

/// What a frame shows, which decides how much of the recipe applies to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ChannelKind {
    /// Grey counts as colour.
    Color,
    /// It takes what the recipe changes from the defaults, since those are for colour.
    Depth,
    /// The recipe's values are the other camera's, so it takes only its own.
    DepthBesideColor,
}

impl ChannelKind {
    pub fn of(is_depth: bool, is_beside_color: bool) -> Self {
        match (is_depth, is_beside_color) {
            (false, _) => Self::Color,
            (true, false) => Self::Depth,
            (true, true) => Self::DepthBesideColor,
        }
    }

    /// Whether it is depth that is never blended, so that rectifying takes the nearest pixel too.
    pub fn picks_depths(self, shared: &RecipeOptions, own: &ChannelSettings) -> bool {
        self != Self::Color && self.interpolation(shared, own).is_nearest()
    }

    fn interpolation(self, shared: &RecipeOptions, own: &ChannelSettings) -> Interpolation {
        match (self, own.interpolation) {
            (Self::Color, own) => own.unwrap_or(shared.interpolation),
            // The two are the same for depth, and this one cannot be taken for the default.
            (_, Some(Interpolation::Linear)) => Interpolation::LinearFloat,
            (_, Some(own)) => own,
            (Self::Depth, None) if shared.interpolation != Interpolation::Linear => shared.interpolation,
            (_, None) => Interpolation::Nearest,
        }
    }

    /// The recipe's options, as they are for such a camera with these settings of its own.
    pub fn options(self, shared: &RecipeOptions, own: &ChannelSettings) -> RecipeOptions {
        let defaults = RecipeOptions::default();
        let others = if self == Self::DepthBesideColor { &defaults } else { shared };
        let has_no_padding = self != Self::Color && others.pad_value == defaults.pad_value;
        RecipeOptions {
            interpolation: self.interpolation(shared, own),
            color_order: if self == Self::Color {
                own.color_order.unwrap_or(shared.color_order)
            } else {
                ColorOrder::Gray
            },
            pad_value: own.pad_value.unwrap_or(if has_no_padding { 0.0.into() } else { others.pad_value }),
            divide_by: own.divide_by.unwrap_or(others.divide_by),
            mean: own.mean.as_ref().unwrap_or(&others.mean).clone(),
            std: own.std.as_ref().unwrap_or(&others.std).clone(),
            ..shared.clone()
        }
    }
}

/// The part of a recipe that can differ between the cameras, checked.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ChannelRecipe {
    /// What it was made from, beside the recipe.
    pub kind: ChannelKind,
    pub own: ChannelSettings,
    pub interpolation: Interpolation,
    pub order: ColorOrder,
    pub divide_by: f64,
    /// One for each channel.
    pub mean: Vec<f64>,
    pub std: Vec<f64>,
    pub values: Arc<Values>,
}

impl ChannelRecipe {
    pub(super) fn new(
        shared: &RecipeOptions,
        own: &ChannelSettings,
        kind: ChannelKind,
    ) -> Result<Self, ParameterError> {
        let options = kind.options(shared, own);
        options.check_ranges()?;
        let is_depth = kind != ChannelKind::Color;
        if is_depth {
            check_is_for_metres(&options)?;
        } else if options.color_order == ColorOrder::Depth {
            return Err(ParameterError::new("color_order", "cannot be depth: set `input_encoding: depth16`"));
        }
        if options.color_order.channels() == 1 && !options.pad_value.is_gray() {
            return Err(ParameterError::new("pad_value", "has 3 values, but `color_order: gray` has 1: give one"));
        }
        let normalization = Normalization::new(&options, is_depth)?;
        let per_channel =
            |values: &[f64]| values.iter().copied().cycle().take(options.color_order.channels()).collect();
        Ok(Self {
            kind,
            own: own.clone(),
            interpolation: options.interpolation,
            order: if is_depth { ColorOrder::Depth } else { options.color_order },
            divide_by: options.divide_by,
            mean: per_channel(&options.mean),
            std: per_channel(&options.std),
            values: Arc::new(Values::new(normalization, options.pad_value)),
        })
    }

    /// Whether the two can be entries of one tensor, which has one description.
    pub fn is_described_like(&self, other: &Self) -> bool {
        (self.order, self.divide_by, &self.mean, &self.std) == (other.order, other.divide_by, &other.mean, &other.std)
    }
}

/// What a tensor's description would say of it.
impl fmt::Display for ChannelRecipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { order, divide_by, mean, std, .. } = self;
        write!(f, "{order} with divide_by {divide_by}, mean {mean:?} and std {std:?}")
    }
}

/// Refuses values that were written for colours or millimetres.
fn check_is_for_metres(options: &RecipeOptions) -> Result<(), ParameterError> {
    let lists = [("mean", &options.mean[..]), ("std", &options.std), ("pad_value", &options.pad_value.0)];
    if let Some((name, _)) = lists.iter().find(|(_, values)| values.iter().any(|value| *value != values[0])) {
        return Err(ParameterError::new(name, "has a value for each colour, but depth has one channel: give one"));
    }
    if options.divide_by > MOST_METRES {
        let RecipeOptions { divide_by, .. } = options;
        let problem = format!(
            "is {divide_by}, but depth is in metres already, so 5 m would become {:.4}: remove it. If the model does \
             want that, set it as `std`",
            5.0 / divide_by
        );
        return Err(ParameterError::new("divide_by", problem));
    }
    let mean = options.mean.first().unwrap_or(&0.0) * options.divide_by;
    match [("mean", mean), ("pad_value", options.pad_value.0[0])].into_iter().find(|(_, metres)| *metres > MOST_METRES)
    {
        Some((name, metres)) => {
            Err(ParameterError::new(name, format!("stands for {metres} m: depth is in metres, so lower it")))
        }
        None => Ok(()),
    }
}
