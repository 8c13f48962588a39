//! Random histories. Any step makes sense in any state, so a history stays valid as it shrinks.

use fastrand::Rng;

pub const NAMES: [&str; 3] = ["a", "b", "c"];
pub const SLOTS: usize = 3;
/// The rows and columns of the conflict matrix.
pub const KINDS: [&str; 6] = ["append", "overwrite", "delete", "update", "upsert", "maintenance"];

/// Every table starts with these columns, and may gain more.
pub const ID: usize = 0;
pub const P: usize = 1;
pub const V: usize = 2;

/// Columns are given by position, modulo their number.
#[derive(Clone, Copy, Debug)]
pub enum Filter {
    All,
    Ids(i64, i64),
    Equal(usize, i64),
    Null(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Partitioning {
    None,
    ByP,
    /// `truncate(4, id)`
    ByIds,
}

/// An index or a constraint, on columns that are never dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    IndexOnP,
    UniqueIdAndP,
    /// `id + v < 12`
    SmallSum,
    RequiredP,
    /// The primary key `id`, which cannot be dropped.
    Key,
}

/// The values of `id`, of `p`, and of every other column.
pub type NewRow = (i64, Option<i64>, i64);

#[derive(Clone, Debug)]
pub enum Action {
    Read(Filter),
    Append(Vec<NewRow>),
    Overwrite(Filter, Vec<NewRow>),
    OverwritePartitions(Vec<NewRow>),
    Delete(Filter),
    /// Adds one to a column.
    Update(Filter, usize),
    Upsert(Vec<NewRow>),
    Merge(Vec<NewRow>),
    /// The engine's merge, of `id` and `v` alone. A `v` of 0 deletes its row, one that is not lower than the row's
    /// updates it, and a new id is inserted. Rows that match the filter and that the source lacks are deleted.
    MergeByClauses(Vec<NewRow>, Option<Filter>),
    AddColumn(Option<i64>),
    DropLastColumn,
    RenameColumn(usize),
    Repartition(Partitioning),
    /// Adds the rule, or drops it if the table has it.
    Toggle(Rule),
    Create {
        keyed: bool,
        partitioning: Partitioning,
    },
    Drop,
    Rename(&'static str),
    /// To so many versions back.
    Restore(usize),
}

#[derive(Clone, Debug)]
pub enum Step {
    Begin {
        slot: usize,
        serializable: bool,
        back: usize,
    },
    /// With no slot, the statement commits by itself.
    Do {
        slot: Option<usize>,
        table: &'static str,
        action: Action,
    },
    /// A flush, a compaction or a fold.
    Prepare {
        slot: usize,
        table: &'static str,
        task: usize,
    },
    /// As one commit group.
    Commit(Vec<usize>),
    Abort(usize),
    Vacuum,
    Reopen,
    /// Reads an old version and the changes since.
    Look {
        table: &'static str,
        back: usize,
    },
}

struct Dice(Rng);

impl Dice {
    fn table(&mut self) -> &'static str {
        NAMES[[0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 2][self.0.usize(..12)]]
    }

    fn partitioning(&mut self) -> Partitioning {
        [Partitioning::None, Partitioning::ByP, Partitioning::ByIds][self.0.usize(..3)]
    }

    fn create(&mut self) -> Action {
        Action::Create { keyed: self.0.u8(..3) == 0, partitioning: self.partitioning() }
    }

    fn toggle(&mut self) -> Action {
        use Rule::*;
        Action::Toggle(
            [IndexOnP, UniqueIdAndP, UniqueIdAndP, SmallSum, SmallSum, RequiredP, Key][self.0.usize(..7)],
        )
    }

    fn row(&mut self, id: i64) -> NewRow {
        (id, Some(self.0.i64(-1..2)).filter(|p| *p >= 0), self.0.i64(0..4))
    }

    fn rows(&mut self) -> Vec<NewRow> {
        let ids: Vec<i64> = (0..self.0.usize(1..4)).map(|_| self.0.i64(0..12)).collect();
        ids.into_iter().map(|id| self.row(id)).collect()
    }

    fn filter(&mut self) -> Filter {
        let low = self.0.i64(0..10);
        match self.0.u8(..12) {
            0 => Filter::All,
            1 => Filter::Null(self.0.usize(1..5)),
            2..=4 => Filter::Equal(self.0.usize(1..5), self.0.i64(0..3)),
            _ => Filter::Ids(low, low + self.0.i64(0..5)),
        }
    }

    fn overwrite(&mut self) -> Action {
        let (rows, low) = (self.rows(), self.0.i64(0..10));
        match self.0.u8(..8) {
            0 => Action::Overwrite(Filter::All, rows),
            1 | 2 => Action::OverwritePartitions(rows),
            3 => Action::Overwrite(
                Filter::Equal(P, 1),
                rows.into_iter().filter(|row| row.1 == Some(1)).collect(),
            ),
            4 => Action::Overwrite(Filter::Ids(low, low + 6), rows),
            _ => Action::Overwrite(Filter::Ids(low, low + 2), vec![self.row(low + 1)]),
        }
    }

    fn action(&mut self) -> Action {
        match self.0.u8(..100) {
            0..=19 => Action::Append(self.rows()),
            20..=34 => self.overwrite(),
            35..=51 => Action::Delete(self.filter()),
            52..=68 => Action::Update(self.filter(), self.0.usize(..5)),
            69..=73 => Action::Upsert(self.rows()),
            74..=76 => Action::Merge(self.rows()),
            77..=83 => {
                let low = self.0.i64(0..10);
                Action::MergeByClauses(self.rows(), self.0.bool().then_some(Filter::Ids(low, low + 2)))
            }
            84..=86 => Action::AddColumn(self.0.bool().then(|| self.0.i64(0..3))),
            87 | 88 => Action::DropLastColumn,
            89 => Action::RenameColumn(self.0.usize(..5)),
            90 | 91 => Action::Repartition(self.partitioning()),
            92..=96 => Action::Restore(self.0.usize(..5)),
            _ => self.create(),
        }
    }

    fn statement(&mut self, slot: Option<usize>) -> Step {
        let (table, action) = match self.0.u8(..60) {
            0 => (self.table(), Action::Drop),
            1 => (self.table(), Action::Rename(NAMES[self.0.usize(..3)])),
            2 => (NAMES[self.0.usize(..3)], self.create()),
            3..=10 => (self.table(), self.toggle()),
            _ => (self.table(), self.action()),
        };
        Step::Do { slot, table, action }
    }

    /// Begins one kind of change that is sure to touch the first rows of table `a`.
    fn racer(&mut self, slot: usize, kind: &str, serializable: bool) -> Vec<Step> {
        let id = 2 * self.0.i64(0..4);
        let action = match kind {
            "append" => Action::Append(vec![self.row(id + 1)]),
            "overwrite" => Action::Overwrite(Filter::Ids(id, id + 1), vec![self.row(id)]),
            "delete" => Action::Delete(Filter::Ids(id, id + 1)),
            "update" => Action::Update(Filter::Ids(id, id + 1), 2),
            "upsert" => Action::Upsert(vec![self.row(id)]),
            _ => return vec![Step::Prepare { slot, table: "a", task: 1 }],
        };
        vec![Step::Begin { slot, serializable, back: 0 }, Step::Do { slot: Some(slot), table: "a", action }]
    }

    /// One connection's steps, from its beginning to its end.
    fn connection(&mut self, slot: usize) -> Vec<Step> {
        let mut steps = Vec::new();
        if self.0.u8(..5) == 0 {
            steps.push(Step::Prepare { slot, table: self.table(), task: self.0.usize(..3) });
        } else {
            let back = if self.0.u8(..6) == 0 { self.0.usize(1..4) } else { 0 };
            steps.push(Step::Begin { slot, serializable: self.0.bool(), back });
            for _ in 0..[1, 1, 1, 1, 2, 4][self.0.usize(..6)] {
                if self.0.u8(..5) == 0 {
                    steps.push(Step::Do {
                        slot: Some(slot),
                        table: self.table(),
                        action: Action::Read(self.filter()),
                    });
                }
                steps.push(self.statement(Some(slot)));
            }
        }
        steps.push(match self.0.u8(..24) {
            0 => Step::Abort(slot),
            1..=3 => Step::Commit(vec![slot, (slot + 1) % SLOTS, (slot + 2) % SLOTS]),
            _ => Step::Commit(vec![slot]),
        });
        steps
    }
}

/// At least `length` steps. The first race is in a cell of the matrix that goes round with the seed.
pub fn history(seed: u64, length: usize) -> Vec<Step> {
    let mut dice = Dice(Rng::with_seed(seed));
    let first = (0..8).step_by(2).map(|id| dice.row(id)).collect();
    let setup = [("a", dice.create()), ("b", dice.create()), ("a", Action::Append(first))];
    let mut steps: Vec<Step> = setup.map(|(table, action)| Step::Do { slot: None, table, action }).into();
    let cell = seed as usize % 72;
    steps.extend(dice.racer(0, KINDS[cell % 6], cell >= 36));
    steps.extend(dice.racer(1, KINDS[cell / 6 % 6], cell >= 36));
    steps.extend([Step::Commit(vec![1]), Step::Commit(vec![0])]);
    let mut connections: [std::vec::IntoIter<Step>; SLOTS] = Default::default();
    while steps.len() < length || connections.iter().any(|rest| rest.len() > 0) {
        let slot = dice.0.usize(..SLOTS);
        if connections[slot].len() == 0 && steps.len() < length {
            connections[slot] = dice.connection(slot).into_iter();
        }
        match dice.0.u8(..100) {
            0..=5 => steps.push(dice.statement(None)),
            6 | 7 => steps.push(Step::Vacuum),
            8 => steps.push(Step::Reopen),
            9..=11 => steps.push(Step::Look { table: dice.table(), back: dice.0.usize(1..6) }),
            _ => steps.extend(connections[slot].next()),
        }
    }
    steps
}
