//! How a tensor's entries reach a model that fixes its batch, or takes several images.
//!
//! The answer is never to split a frame into several tensors, since a detector that keeps only the newest misses the rest.

use super::OnnxModel;
use crate::params::shortened;
use crate::recipe::Recipe;

impl OnnxModel {
    /// What the detector must do with the entries, where it cannot just pass the tensor on.
    ///
    /// `entries` is how many each round of the cameras gives, unless that varies.
    pub fn batch_notes(&self, entries: Option<usize>, recipe: &Recipe) -> Vec<String> {
        let batch_size = recipe.options().batch_size as usize;
        let is_split = batch_size > 0 && entries.is_none_or(|entries| entries > batch_size);
        let per_tensor = if batch_size == 0 || is_split { entries } else { Some(batch_size) };
        let mut notes = Vec::new();
        if is_split {
            notes.push(format!(
                "`batch_size: {batch_size}` splits a frame's entries into several tensors, and a detector with a short \
                 queue misses some: remove it"
            ));
        }
        if self.image_inputs.len() > 1 && !recipe.is_stacked() && !self.has_unlike_inputs() {
            notes.push(self.entries_for_inputs(entries));
        } else if let Some(batch) = self.input.batch.filter(|&batch| per_tensor != Some(batch as usize)) {
            notes.push(match per_tensor {
                Some(fewer) if fewer < batch as usize => format!(
                    "the model takes a batch of {batch}, and the tensor has {fewer}: `batch_size: {batch}` pads it"
                ),
                _ => format!(
                    "the model takes a batch of {batch}, so the detector must run it on each of the client's \
                     `slices` of the tensor, as the ONNX example does"
                ),
            });
        }
        notes
    }

    fn entries_for_inputs(&self, entries: Option<usize>) -> String {
        let names = self.image_inputs.iter().take(16).map(|name| shortened(name));
        let feeds = names.enumerate().map(|(entry, name)| format!("entry {entry} feeds {name:?}"));
        let feeds = Vec::from_iter(feeds).join(", ");
        let images = self.image_inputs.len();
        if entries == Some(images) {
            format!("the model takes {images} images, one from each camera of `image_topics`: {feeds}")
        } else {
            format!("the model takes {images} images. With a camera for each in `image_topics`, {feeds}")
        }
    }
}
