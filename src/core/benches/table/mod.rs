//! The rows that a benchmark prints.

use std::time::Duration;

#[derive(Default)]
pub struct Table {
    pub has_missed: bool,
}

impl Table {
    pub fn row(&mut self, what: &str, value: f64, unit: &str, limit: Option<f64>) {
        let is_missed = limit.is_some_and(|limit| value >= limit);
        let target = limit.map(|limit| format!("under {limit} {unit}")).unwrap_or_default();
        let verdict = if is_missed { "  MISSED" } else { "" };
        println!("{what:<62} {value:>9.2} {unit:<4} {target}{verdict}");
        self.has_missed |= is_missed;
    }
}

pub fn median_micros(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    times[times.len() / 2].as_secs_f64() * 1e6
}
