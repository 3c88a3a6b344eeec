//! The order of one conversion's uploads, launches, downloads and waits, as plain data. Nothing here calls CUDA.

/// The stream that the caller has named. The schedule only passes its handle on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CallersStream<Handle> {
    None,
    /// The back end's own, which needs no ordering.
    Ours,
    Other(Handle),
}

#[derive(Debug)]
pub(super) struct Call<Handle> {
    /// The number of launch groups.
    pub groups: usize,
    /// Whether the first group's pixels are staged. No stream can be writing what they are staged from.
    pub is_first_staged: bool,
    pub stream: CallersStream<Handle>,
    pub is_output_on_host: bool,
    /// Whether the GPU reads host memory that the caller may free or change once the call has returned.
    pub reads_borrowed_memory: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step<Handle> {
    /// Our stream waits for the work that is on the caller's.
    WaitForCaller(Handle),
    /// Each of these three has its group's number.
    Upload(usize),
    Launch(usize),
    Download(usize),
    /// Marks the point in our stream from which the staging buffers in use are free again.
    FenceStaging,
    /// The caller's stream waits for ours.
    MakeCallerWait(Handle),
    /// The host waits for our stream.
    Finish,
}

impl<Handle: Copy + PartialEq> Call<Handle> {
    pub fn steps(&self) -> Vec<Step<Handle>> {
        let host_waits = self.stream == CallersStream::None || self.is_output_on_host || self.reads_borrowed_memory;
        let mut steps = Vec::new();
        for group in 0..self.groups {
            steps.extend([Step::Upload(group), Step::Launch(group)]);
            if !host_waits || group + 1 < self.groups {
                steps.push(Step::FenceStaging);
            }
            if self.is_output_on_host {
                steps.push(Step::Download(group));
            }
        }
        if let CallersStream::Other(stream) = self.stream {
            // Staged lines are ours, so their upload can go on beside the caller's work.
            let position = if self.is_first_staged { 1 } else { 0 };
            steps.insert(position, Step::WaitForCaller(stream));
        }
        if host_waits {
            steps.push(Step::Finish);
        } else if let CallersStream::Other(stream) = self.stream {
            steps.push(Step::MakeCallerWait(stream));
        }
        steps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every_call() -> Vec<Call<()>> {
        let mut calls = Vec::new();
        for groups in 1..=3 {
            for choices in 0..8 {
                let is_set = |bit: usize| choices >> bit & 1 == 1;
                calls.extend([CallersStream::None, CallersStream::Ours, CallersStream::Other(())].map(|stream| Call {
                    groups,
                    is_first_staged: is_set(2),
                    stream,
                    is_output_on_host: is_set(0),
                    reads_borrowed_memory: is_set(1),
                }));
            }
        }
        calls
    }

    #[test]
    fn nothing_touches_the_callers_memory_before_its_stream_has_got_there() {
        for call in every_call().iter().filter(|call| call.stream == CallersStream::Other(())) {
            let steps = call.steps();
            let wait = steps.iter().position(|&step| step == Step::WaitForCaller(())).unwrap();
            let is_ours = |step: &Step<()>| *step == Step::Upload(0) && call.is_first_staged;
            assert!(steps[..wait].iter().all(is_ours), "{call:?}");
        }
    }

    #[test]
    fn the_host_waits_exactly_where_it_has_promised_to() {
        for call in every_call() {
            let must_wait = call.stream == CallersStream::None || call.is_output_on_host || call.reads_borrowed_memory;
            let steps = call.steps();
            assert_eq!(steps.contains(&Step::Finish), must_wait, "{call:?}");
            if must_wait || call.stream == CallersStream::Other(()) {
                assert!(matches!(steps.last(), Some(Step::Finish | Step::MakeCallerWait(()))), "{call:?}");
            }
        }
    }

    #[test]
    fn every_group_is_made_in_order_and_its_staging_is_freed_only_after_its_launch() {
        for call in every_call() {
            let (mut launched, mut downloaded, mut is_uploaded, mut holds_staging) = (0, 0, false, false);
            for step in call.steps() {
                match step {
                    Step::Upload(group) => {
                        assert!(group == launched && !holds_staging, "{call:?}");
                        (is_uploaded, holds_staging) = (true, true);
                    }
                    Step::Launch(group) => {
                        assert!(group == launched && std::mem::take(&mut is_uploaded), "{call:?}");
                        launched += 1;
                    }
                    Step::Download(group) => {
                        assert!(group + 1 == launched && group == downloaded, "{call:?}");
                        downloaded += 1;
                    }
                    Step::FenceStaging | Step::Finish => holds_staging = is_uploaded,
                    Step::WaitForCaller(()) | Step::MakeCallerWait(()) => {}
                }
            }
            let expected_downloads = if call.is_output_on_host { launched } else { 0 };
            assert_eq!((launched, downloaded, holds_staging), (call.groups, expected_downloads, false));
        }
    }
}
