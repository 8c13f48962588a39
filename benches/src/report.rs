//! Figures, each beside its goal.

use std::fmt;

/// The bound that a figure is to keep.
#[derive(Clone, Copy)]
pub enum Goal {
    /// This or less.
    AtMost(f64),
    /// This or more.
    AtLeast(f64),
}

/// The lines that a run prints at its end.
#[derive(Default)]
pub struct Report(Vec<(String, f64, Option<Goal>)>);

impl Report {
    /// Adds a figure that has no goal.
    pub fn figure(&mut self, what: impl Into<String>, value: f64) {
        self.0.push((what.into(), value, None));
    }

    /// Adds a figure that has one.
    pub fn goal(&mut self, what: impl Into<String>, value: f64, goal: Goal) {
        self.0.push((what.into(), value, Some(goal)));
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.0.iter().map(|(what, ..)| what.len()).max().unwrap_or(0);
        for (what, value, goal) in &self.0 {
            let decimals = if value.fract() == 0.0 || *value >= 100.0 { 0 } else { 3 };
            write!(out, "{what:width$} {value:>10.decimals$}")?;
            let (bound, met) = match *goal {
                Some(Goal::AtMost(bound)) => (format!("at most {bound}"), *value <= bound),
                Some(Goal::AtLeast(bound)) => (format!("at least {bound}"), *value >= bound),
                None => {
                    writeln!(out)?;
                    continue;
                }
            };
            writeln!(out, "  {bound:14} {}", if met { "met" } else { "MISSED" })?;
        }
        Ok(())
    }
}
