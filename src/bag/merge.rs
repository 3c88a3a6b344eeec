//! Joins the parts of a split bag in time order.

use std::path::Path;

use anyhow::Result;

use super::storage::{Messages, Storage};
use super::{OnMessage, as_damage};

#[derive(Default)]
struct Merge<'a> {
    /// The parts that still have messages, in the order of recording.
    open: Vec<(&'a Path, Box<dyn Messages + 'a>)>,
    damage: Vec<String>,
}

/// Passes on the messages of `topics`, and returns what was lost to damage.
pub(super) fn read(parts: &[Storage], topics: &[&str], on_message: OnMessage) -> Result<Vec<String>> {
    let (mut merge, mut previous_start) = (Merge::default(), None);
    for part in parts {
        let mut messages = match part.messages(topics) {
            Ok(messages) => messages,
            Err(error) => {
                merge.damage.push(format!("{} cannot be read: {}", part.path.display(), as_damage(error)?));
                continue;
            }
        };
        if let Some(start) = messages.next_time()? {
            // Times from before and after a restart of the clock cannot be compared, so such parts are not mixed.
            let has_restarted = previous_start.is_some_and(|previous| start <= previous);
            merge.deliver_until(if has_restarted { i64::MAX } else { start }, on_message)?;
            previous_start = Some(start);
        }
        merge.open.push((&part.path, messages));
    }
    merge.deliver_until(i64::MAX, on_message)?;
    Ok(merge.damage)
}

impl Merge<'_> {
    fn deliver_until(&mut self, end: i64, on_message: OnMessage) -> Result<()> {
        while let Some((_, part)) = self.earliest()?.filter(|(time, _)| *time <= end) {
            self.open[part].1.deliver(on_message)?;
        }
        Ok(())
    }

    /// The next message's time, and its part's place in `open`. Parts that have ended are closed.
    fn earliest(&mut self) -> Result<Option<(i64, usize)>> {
        let mut times = Vec::new();
        while let Some((path, messages)) = self.open.get_mut(times.len()) {
            if let Some(time) = messages.next_time()? {
                times.push(time);
                continue;
            }
            if let Some(cause) = messages.damage() {
                let path = path.display();
                self.damage.push(format!("{path} is cut short or damaged ({cause}); only what could be read is used"));
            }
            self.open.remove(times.len());
        }
        Ok(times.into_iter().zip(0..).min())
    }
}
