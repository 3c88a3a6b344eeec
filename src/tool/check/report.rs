//! Counts every difference, and keeps the first few of each kind to show.

use std::path::Path;

use anyhow::Result;

use super::change::{Change, Extent, Verdict};
use super::expected::Expected;
use super::picture::PictureFolder;
use crate::tensor::Tensor;
use crate::tool::levels::rounded;
use crate::tool::record::Record;

/// So many frames of each kind are shown. The summary counts the rest.
const MOST_SHOWN: usize = 5;

struct ShownChange {
    line: usize,
    found: Record,
    expected_index: u64,
    change: Change,
}

pub(super) struct Report<'a> {
    expected: Expected,
    frames_file: &'a Path,
    /// For each expected line, once it has a partner.
    verdicts: Vec<Option<Verdict>>,
    tensors: usize,
    changes: Vec<ShownChange>,
    extra: Vec<Record>,
    /// The first frame that has another number. That is a finding only if no other explains it.
    renumbered: Option<String>,
}

impl<'a> Report<'a> {
    pub fn new(expected: Expected, frames_file: &'a Path) -> Self {
        let verdicts = vec![None; expected.len()];
        Self { expected, frames_file, verdicts, tensors: 0, changes: Vec::new(), extra: Vec::new(), renumbered: None }
    }

    pub fn add(&mut self, found: Record, tensor: &Tensor) -> Result<()> {
        self.tensors += 1;
        let Some(line) = self.expected.pair(&found) else {
            self.show_extra(found);
            return Ok(());
        };
        // A frame that was paired with this line on a guess has now proved to be extra.
        if let Some(place) = self.changes.iter().position(|shown| shown.line == line) {
            let guess = self.changes.remove(place);
            self.show_extra(guess.found);
        }

        let expected = self.expected.record(line)?;
        if found.index != expected.index && self.renumbered.is_none() {
            self.renumbered = Some(format!(
                "{found} was frame {}: every tensor matches, but their order or the bad frames among them have changed",
                expected.index
            ));
        }
        let may_show_changed = self.shown(is_changed) < MOST_SHOWN;
        let change = Change::between(&found, tensor, &expected, self.frames_file, may_show_changed)?;
        self.verdicts[line] = Some(change.verdict);
        let is_shown = match change.verdict {
            Verdict::Same => false,
            Verdict::OnlyDescription => self.shown(is_only_description) < MOST_SHOWN,
            Verdict::Changed(_) => may_show_changed,
        };
        if is_shown {
            self.changes.push(ShownChange { line, found, expected_index: expected.index, change });
        }
        Ok(())
    }

    /// Saves the pictures, and gives the findings if there are any. Only the first `frames` frames can be missing.
    pub fn finish(mut self, frames: u64) -> Result<Option<String>> {
        let missing = Vec::from_iter(self.expected.missing(frames));
        if missing.is_empty() && self.count(is_same) == self.tensors {
            return Ok(self.renumbered);
        }
        let mut pictures = PictureFolder::default();
        let mut text = Vec::from_iter(self.changes.iter().map(|shown| shown.describe(&mut pictures)));
        for &line in missing.iter().take(MOST_SHOWN) {
            text.push(format!("{} is missing", self.expected.record(line)?));
        }
        text.extend(self.extra.iter().map(|found| format!("{found} is extra")));
        let shown = text.len();
        text.extend(self.summary(missing.len(), shown));
        Ok(Some(text.join("\n")))
    }

    fn summary(&self, missing: usize, shown: usize) -> Vec<String> {
        let [same, changed, only_description] = [is_same, is_changed, is_only_description].map(|kind| self.count(kind));
        let extra = self.tensors - same - changed - only_description;
        let mut text = Vec::new();
        let not_shown = changed + only_description + missing + extra - shown;
        if not_shown > 0 {
            text.push(format!("and {not_shown} more"));
        }
        text.push(format!(
            "Frames: {same} matching, {changed} changed, {only_description} with only another description, \
             {missing} missing, {extra} extra"
        ));

        let levels = self.verdicts.iter().filter_map(|verdict| match verdict {
            Some(Verdict::Changed(Extent::Levels(levels))) => Some(*levels),
            _ => None,
        });
        if let Some(largest) = levels.clone().reduce(f64::max) {
            let compared = levels.count();
            text.push(format!(
                "Compared with kept tensors: {compared}. The largest difference in 8-bit levels is {}",
                rounded(largest)
            ));
        }
        let unusable = self.count(|verdict| verdict == Verdict::Changed(Extent::KeptFileUnusable));
        if unusable > 0 {
            text.push(format!(
                "Kept .npy files that are damaged or do not match their hashes: {unusable}. Restore them"
            ));
        }
        if self.count(|verdict| verdict == Verdict::Changed(Extent::NotKept)) > 0 {
            text.push("To see which values differ, keep the .npy files: run `convert` without --hashes-only".into());
        }
        text
    }

    fn show_extra(&mut self, found: Record) {
        if self.extra.len() < MOST_SHOWN {
            self.extra.push(found);
        }
    }

    fn shown(&self, is_of_kind: fn(Verdict) -> bool) -> usize {
        self.changes.iter().filter(|shown| is_of_kind(shown.change.verdict)).count()
    }

    fn count(&self, is_of_kind: fn(Verdict) -> bool) -> usize {
        self.verdicts.iter().flatten().filter(|&&verdict| is_of_kind(verdict)).count()
    }
}

impl ShownChange {
    fn describe(&self, pictures: &mut PictureFolder) -> String {
        let Self { found, expected_index, change, .. } = self;
        let mut text = found.to_string();
        if found.index != *expected_index {
            text += &format!(", which was frame {expected_index},");
        }
        text +=
            if is_changed(change.verdict) { " has changed:" } else { " has the same values, but another description:" };
        for sentence in &change.sentences {
            text += &format!("\n  {sentence}");
        }
        // The frames differ whether or not that can be shown, so a failure here must not change the exit status.
        match change.picture.as_ref().map(|png| pictures.save(found.index, png)) {
            Some(Ok(path)) => text += &format!("\n  picture: {}", path.display()),
            Some(Err(error)) => text += &format!("\n  the picture was not saved: {error:#}"),
            None => {}
        }
        text
    }
}

fn is_same(verdict: Verdict) -> bool {
    verdict == Verdict::Same
}

fn is_only_description(verdict: Verdict) -> bool {
    verdict == Verdict::OnlyDescription
}

fn is_changed(verdict: Verdict) -> bool {
    matches!(verdict, Verdict::Changed(_))
}
