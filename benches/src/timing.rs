//! Repeats a measurement, and prints it as a line of JSON.

use std::time::{Duration, Instant};

use anyhow::Result;

const DURATION: Duration = Duration::from_millis(500);
const WARM_UP: usize = 3;
const LEAST_SAMPLES: usize = 20;

/// The median and the 99th percentile of the microseconds that `sample` returns for each turn.
pub fn percentiles(mut sample: impl FnMut(usize) -> Result<f64>) -> Result<[f64; 2]> {
    (0..WARM_UP).try_for_each(|turn| sample(turn).map(drop))?;
    let (start, mut samples) = (Instant::now(), Vec::new());
    while start.elapsed() < DURATION || samples.len() < LEAST_SAMPLES {
        samples.push(sample(WARM_UP + samples.len())?);
    }
    samples.sort_by(f64::total_cmp);
    Ok([50, 99].map(|percent| samples[samples.len() * percent / 100]))
}

/// The same for the time that `work` takes on the host's clock.
pub fn on_host(mut work: impl FnMut(usize) -> Result<()>) -> Result<[f64; 2]> {
    percentiles(|turn| {
        let start = Instant::now();
        work(turn).map(|()| start.elapsed().as_secs_f64() * 1e6)
    })
}

pub fn report(path: &str, workload: &str, contender: &str, [median_us, p99_us]: [f64; 2]) {
    let line = serde_json::json!({"path": path, "workload": workload, "contender": contender, "median_us": median_us, "p99_us": p99_us});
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
