//! The rows that a suite prints, in the form of `report.py`.

use std::time::Instant;

use anyhow::Result;

/// Runs `work`, and returns the seconds that it took.
pub fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let began = Instant::now();
    work().map(|()| began.elapsed().as_secs_f64())
}

pub fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted.get(sorted.len() / 2).copied().unwrap_or(f64::NAN)
}

fn figure(value: f64) -> String {
    format!("{value:.*}", [100.0, 10.0, 1.0].iter().filter(|&&step| value < step).count())
}

fn print(label: &str, samples: &[f64], unit: &str, note: &str) -> f64 {
    let end = |pick| figure(samples.iter().copied().reduce(pick).unwrap_or(f64::NAN));
    let ends = [f64::min as fn(f64, f64) -> f64, f64::max].map(end);
    let spread = if samples.len() > 1 { ends.join(" to ") } else { String::new() };
    let median = median(samples);
    let line = format!("{label:<58} {:>9} {unit:<5} {spread:<20} {note}", figure(median));
    println!("{}", line.trim_end());
    median
}

/// Prints the median, the minimum and the maximum, and returns the median.
pub fn row(label: &str, samples: &[f64], unit: &str) -> f64 {
    print(label, samples, unit, "")
}

fn print_verdict(label: &str, value: f64, unit: &str, target: &str, is_met: bool) {
    let note = format!("target: {target}{}", if is_met { "" } else { "  MISSED" });
    print(label, &[value], unit, &note);
}

pub fn at_most(label: &str, value: f64, unit: &str, limit: f64) {
    print_verdict(label, value, unit, &format!("at most {limit}"), value <= limit);
}

pub fn at_least(label: &str, value: f64, unit: &str, limit: f64) {
    print_verdict(label, value, unit, &format!("at least {limit}"), value >= limit);
}
