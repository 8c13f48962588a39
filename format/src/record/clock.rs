//! Measuring age with a wall clock that cannot be trusted.

use bincode::{Decode, Encode};

const DAY_MICROS: i64 = 86_400_000_000;

/// What the store has seen of the wall clock. Times are microseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Clock {
    /// The wall clock at the last observation.
    pub wall: i64,
    /// The store's own time, by which history and commit keys age. It never goes back.
    pub steady: i64,
    /// Where the wall clock stood before a step back that has not been undone.
    pub stepped_back_from: Option<i64>,
}

impl Clock {
    /// A clock that starts at this time.
    pub fn at(time: i64) -> Self {
        Self { wall: time, steady: time, stepped_back_from: None }
    }

    /// The clock once the wall clock has read `wall`. A step counts for at most a day. A step back counts for
    /// nothing, and so does the step that undoes it, since a device may boot at 1970 every day.
    #[must_use]
    pub fn observing(self, wall: i64) -> Self {
        let step = wall.saturating_sub(self.wall);
        if step < 0 {
            return Self { wall, stepped_back_from: self.stepped_back_from.max(Some(self.wall)), ..self };
        }
        // A leap undoes the step back even if it falls short, since the earlier reading may have been the wrong one.
        if self.stepped_back_from.is_some_and(|from| wall >= from || step > DAY_MICROS) {
            return Self { wall, stepped_back_from: None, ..self };
        }
        Self { wall, steady: self.steady.saturating_add(step.min(DAY_MICROS)), ..self }
    }

    /// How far the steady time is ahead of the wall clock. It is zero for as long as the wall clock behaves.
    pub fn skew(self) -> i64 {
        self.steady.saturating_sub(self.wall)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hours that pass on a clock that starts at the first of these readings, which are in hours.
    fn hours_passed(readings: &[i64]) -> i64 {
        const HOUR: i64 = DAY_MICROS / 24;
        let start = Clock::at(readings[0] * HOUR);
        let end = readings.iter().fold(start, |clock, reading| clock.observing(reading * HOUR));
        (end.steady - start.steady) / HOUR
    }

    #[test]
    fn a_step_counts_for_at_most_a_day() {
        assert_eq!(hours_passed(&[100, 103, 127]), 27);
        assert_eq!(hours_passed(&[0, 500_000, 500_002]), 26);
    }

    #[test]
    fn a_step_back_and_its_undoing_count_for_nothing() {
        assert_eq!(hours_passed(&[500_000, 0, 2, 500_010, 500_011]), 3);
        assert_eq!(hours_passed(&[500_000, 0, 2, 0, 3, 500_010, 0, 500_020]), 5);
    }

    #[test]
    fn time_passes_after_a_wrong_reading_from_the_future() {
        assert_eq!(hours_passed(&[500_000, 900_000, 500_001, 500_004]), 24 + 3);
        assert_eq!(hours_passed(&[900_000, 500_000, 500_100, 500_200]), 24);
    }
}
