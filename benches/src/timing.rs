//! Repeats a measurement, and prints it as a line of JSON.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::time::{ClockId, clock_gettime};

const DURATION: Duration = Duration::from_millis(100);
const WARM_UP: usize = 3;
const LEAST_SAMPLES: usize = 12;

#[derive(Clone, Copy, serde::Serialize)]
pub struct Timing {
    pub median_us: f64,
    pub p99_us: f64,
    /// What all the threads together spend on one sample, on average.
    pub cpu_us: Option<f64>,
}

impl Timing {
    pub fn computed(microseconds: f64) -> Self {
        Self { median_us: microseconds, p99_us: microseconds, cpu_us: None }
    }
}

fn cpu_microseconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 * 1e6 + time.tv_nsec as f64 / 1e3
}

/// Of the microseconds that `sample` returns for each turn.
pub fn sampled(mut sample: impl FnMut(usize) -> Result<f64>) -> Result<Timing> {
    (0..WARM_UP).try_for_each(|turn| sample(turn).map(drop))?;
    let (start, cpu_at_start, mut samples) = (Instant::now(), cpu_microseconds(), Vec::new());
    while start.elapsed() < DURATION || samples.len() < LEAST_SAMPLES {
        samples.push(sample(WARM_UP + samples.len())?);
    }
    let cpu_us = Some((cpu_microseconds() - cpu_at_start) / samples.len() as f64);
    samples.sort_by(f64::total_cmp);
    let [median_us, p99_us] = [50, 99].map(|percent| samples[samples.len() * percent / 100]);
    Ok(Timing { median_us, p99_us, cpu_us })
}

/// Of the time that `work` takes on the host's clock.
pub fn on_host(mut work: impl FnMut(usize) -> Result<()>) -> Result<Timing> {
    // The threads of the last contender may still be polling.
    std::thread::sleep(Duration::from_millis(20));
    sampled(|turn| {
        let start = Instant::now();
        work(turn).map(|()| start.elapsed().as_secs_f64() * 1e6)
    })
}

pub fn report(path: &str, workload: &str, contender: &str, timing: Timing) {
    let mut line = serde_json::json!(timing);
    for (key, value) in [("path", path), ("workload", workload), ("contender", contender)] {
        line[key] = value.into();
    }
    println!("{line}");
}

pub fn report_fact(name: &str, value: impl std::fmt::Display) {
    println!("{}", serde_json::json!({"fact": name, "value": value.to_string()}));
}

/// Shows that a peer does the same work: how far its result is from ours, in levels of 255.
pub fn report_agreement(workload: &crate::workload::Workload, contender: &str, found: &[f32], expected: &[f32]) {
    let total: f64 = found.iter().zip(expected).map(|(a, b)| f64::from((a - b).abs())).sum();
    let levels = total / expected.len() as f64 / f64::from(workload.gain_and_bias()[0][0]);
    println!("{}", serde_json::json!({"workload": workload.name, "contender": contender, "mean_difference": levels}));
}
