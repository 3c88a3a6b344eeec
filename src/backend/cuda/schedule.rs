//! The order of one call's work, as plain data. All the rules of stream order are here, and nothing here calls CUDA.

/// Where a wave's pixels come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Pixels {
    /// The CPU gathers them during the call. No stream can be writing such memory.
    Gathered,
    /// The GPU reads the caller's memory, which the caller's stream may still be writing.
    ReadByGpu,
}

/// The stream that the caller has named.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CallersStream {
    None,
    /// The back end's own, which needs no ordering.
    Ours,
    Other,
}

#[derive(Debug)]
pub(super) struct Call {
    pub waves: Vec<Pixels>,
    pub stream: CallersStream,
    pub is_output_on_host: bool,
    /// Whether the GPU reads host memory that the caller may free or change once the call has returned.
    pub reads_borrowed_memory: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    /// Our stream waits for the work that is on the caller's.
    WaitForCaller,
    /// Each of these three has its wave's number.
    Upload(usize),
    Launch(usize),
    Download(usize),
    /// Marks the point in our stream from which the staging buffers in use are free again.
    FenceStaging,
    /// The caller's stream waits for ours.
    HoldUpCaller,
    /// The host waits for our stream.
    Finish,
}

impl Call {
    pub fn steps(&self) -> Vec<Step> {
        let returns_early =
            self.stream != CallersStream::None && !self.is_output_on_host && !self.reads_borrowed_memory;
        let mut steps = Vec::new();
        for wave in 0..self.waves.len() {
            steps.extend([Step::Upload(wave), Step::Launch(wave)]);
            if returns_early || wave + 1 < self.waves.len() {
                steps.push(Step::FenceStaging);
            }
            if self.is_output_on_host {
                steps.push(Step::Download(wave));
            }
        }
        if self.stream == CallersStream::Other {
            // Gathered lines are ours, so their upload can go on beside the caller's work.
            let place = usize::from(self.waves.first() == Some(&Pixels::Gathered));
            steps.insert(place, Step::WaitForCaller);
        }
        if !returns_early {
            steps.push(Step::Finish);
        } else if self.stream == CallersStream::Other {
            steps.push(Step::HoldUpCaller);
        }
        steps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every_call() -> Vec<Call> {
        let mut calls = Vec::new();
        for count in 1..=3 {
            for choices in 0..4 << count {
                let is_set = |bit: usize| choices >> bit & 1 == 1;
                let pixels = |wave: usize| if is_set(2 + wave) { Pixels::Gathered } else { Pixels::ReadByGpu };
                calls.extend([CallersStream::None, CallersStream::Ours, CallersStream::Other].map(|stream| Call {
                    waves: (0..count).map(pixels).collect(),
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
        for call in every_call().iter().filter(|call| call.stream == CallersStream::Other) {
            let steps = call.steps();
            let wait = steps.iter().position(|&step| step == Step::WaitForCaller).unwrap();
            let is_ours = |step: &Step| matches!(*step, Step::Upload(wave) if call.waves[wave] == Pixels::Gathered);
            assert!(steps[..wait].iter().all(is_ours), "{call:?}");
        }
    }

    #[test]
    fn the_host_waits_exactly_where_it_has_promised_to() {
        for call in every_call() {
            let must_wait = call.stream == CallersStream::None || call.is_output_on_host || call.reads_borrowed_memory;
            let steps = call.steps();
            assert_eq!(steps.contains(&Step::Finish), must_wait, "{call:?}");
            if must_wait || call.stream == CallersStream::Other {
                assert!(matches!(steps.last(), Some(Step::Finish | Step::HoldUpCaller)), "{call:?}");
            }
        }
    }

    #[test]
    fn every_wave_is_made_in_order_and_its_staging_is_freed_only_after_its_launch() {
        for call in every_call() {
            let (mut launched, mut downloaded, mut is_uploaded, mut holds_staging) = (0, 0, false, false);
            for step in call.steps() {
                match step {
                    Step::Upload(wave) => {
                        assert!(wave == launched && !holds_staging, "{call:?}");
                        (is_uploaded, holds_staging) = (true, true);
                    }
                    Step::Launch(wave) => {
                        assert!(wave == launched && std::mem::take(&mut is_uploaded), "{call:?}");
                        launched += 1;
                    }
                    Step::Download(wave) => {
                        assert!(wave + 1 == launched && wave == downloaded, "{call:?}");
                        downloaded += 1;
                    }
                    Step::FenceStaging | Step::Finish => holds_staging = is_uploaded,
                    Step::WaitForCaller | Step::HoldUpCaller => {}
                }
            }
            let expected_downloads = if call.is_output_on_host { launched } else { 0 };
            assert_eq!((launched, downloaded, holds_staging), (call.waves.len(), expected_downloads, false));
        }
    }
}
