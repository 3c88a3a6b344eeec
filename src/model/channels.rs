//! Whether a recipe's channels are those that a model takes, in one input or in an input for each camera.

use super::OnnxModel;
use crate::frame::ColorOrder;
use crate::params::shortened;
use crate::recipe::Recipe;

const RGB_D: &str = "set `stack: channels`, list the colour and the depth camera in `image_topics`, and set \
    `input_encoding: depth16` in the depth camera's group";
const STEREO: &str = "set `stack: channels`, and list the two cameras in `image_topics`";

impl OnnxModel {
    /// Whether only a stack of several cameras can feed it.
    pub(super) fn needs_stack(&self) -> bool {
        self.has_unlike_inputs() || matches!(self.input.channels, Some(4 | 6))
    }

    pub(super) fn has_unlike_inputs(&self) -> bool {
        self.image_channels.iter().any(|&channels| channels != self.input.channels)
    }

    /// What to change before the recipe gives the model's channels.
    pub(super) fn channel_misfit(&self, recipe: &Recipe) -> Option<String> {
        let orders = recipe.stated_orders();
        let names = Vec::from_iter(orders.iter().map(|order| order.name())).join("+");
        let fits = |wanted: Option<u32>, count: usize| wanted.is_none_or(|wanted| wanted as usize == count);
        if self.image_inputs.len() > 1 && (recipe.is_stacked() || self.has_unlike_inputs()) {
            let each_fits =
                self.image_channels.iter().zip(&orders).all(|(&wanted, order)| fits(wanted, order.channels()));
            let wanted = Vec::from_iter(
                self.image_channels.iter().take(16).map(|count| count.map_or("any".into(), |it| it.to_string())),
            );
            return (!each_fits || orders.len() != self.image_inputs.len()).then(|| {
                format!(
                    "the tensor is {names}, but the model's images have {} channels. It needs `stack: channels`, with \
                     the cameras in that order in `image_topics`. For one channel, a camera's group needs \
                     `input_encoding: depth16` or `color_order: gray`",
                    wanted.join(" and ")
                )
            });
        }
        let wanted = self.input.channels.filter(|&count| !fits(Some(count), recipe.channel_count()))?;
        let fix = match (wanted, &orders[..]) {
            (4, _) => RGB_D,
            (6, _) => STEREO,
            (_, [_, _, ..]) => "remove `stack`, so that each camera is an entry",
            (_, [ColorOrder::Depth]) => "repeat the channel in the detector, or read a colour camera",
            (1, _) => {
                return Some(format!(
                    "`color_order` is {names}: set `color_order: gray`, or for a depth camera `input_encoding: depth16`"
                ));
            }
            _ => return Some(format!("`color_order` is {names}: set it to rgb or bgr, as the model was trained")),
        };
        Some(format!("the tensor is {names}, but the model takes {wanted} channels: {fix}"))
    }

    /// Which of a stack's channels the detector must give to each of the model's inputs.
    pub fn channel_notes(&self, recipe: &Recipe) -> Option<String> {
        if !recipe.is_stacked() || self.image_inputs.len() == 1 || self.channel_misfit(recipe).is_some() {
            return None;
        }
        let mut end = 0;
        let feeds = self.image_inputs.iter().zip(recipe.stated_orders()).take(16).map(|(name, order)| {
            end += order.channels();
            format!("channels {}:{end} feed {:?}", end - order.channels(), shortened(name))
        });
        Some(format!("the model takes an image from each camera: {}", Vec::from_iter(feeds).join(", ")))
    }
}
