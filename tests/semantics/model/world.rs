//! The model: tables as maps, and what each statement does to them. It uses nothing of the engine.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::plan::{Action, Filter, ID, NewRow, P, Partitioning, Rule, V};

/// The number of the step that made a table, a column or a row is its identity.
pub type Serial = usize;
pub type RowId = (Serial, usize);
pub type Values = Vec<Option<i64>>;
pub type State = BTreeMap<Serial, Table>;
pub type Predicate = Rc<dyn Fn(&Row) -> bool>;

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub id: (Serial, usize),
    pub name: String,
    pub default: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row(BTreeMap<(Serial, usize), Option<i64>>);

impl Row {
    pub fn get(&self, column: &Column) -> Option<i64> {
        self.0.get(&column.id).copied().unwrap_or(column.default)
    }

    /// Its `id`, which is the oldest column of its table.
    pub fn key(&self) -> Option<i64> {
        *self.0.values().next().unwrap()
    }

    pub fn values(&self, columns: &[Column]) -> Values {
        columns.iter().map(|column| self.get(column)).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub name: &'static str,
    pub rules: BTreeSet<Rule>,
    pub columns: Vec<Column>,
    pub partitioning: Partitioning,
}

impl Shape {
    pub fn column(&self, position: usize) -> &Column {
        &self.columns[position % self.columns.len()]
    }

    pub fn row(&self, (id, p, other): NewRow) -> Row {
        let values = [Some(id), p].into_iter().chain(std::iter::repeat(Some(other)));
        Row(self.columns.iter().map(|column| column.id).zip(values).collect())
    }

    pub fn filtered_column(&self, filter: Filter) -> &Column {
        match filter {
            Filter::All | Filter::Ids(..) => self.column(ID),
            Filter::Equal(position, _) | Filter::Null(position) => self.column(position),
        }
    }

    fn predicate(&self, filter: Filter) -> Predicate {
        let column = self.filtered_column(filter).clone();
        Rc::new(move |row| match filter {
            Filter::All => true,
            Filter::Ids(low, high) => row.get(&column).is_some_and(|id| low <= id && id <= high),
            Filter::Equal(_, value) => row.get(&column) == Some(value),
            Filter::Null(_) => row.get(&column).is_none(),
        })
    }

    /// Matches the rows that agree with one of `rows` on a column divided by `width`.
    fn alike(&self, rows: &[NewRow], position: usize, width: i64) -> Predicate {
        let column = self.column(position).clone();
        let class = move |row: &Row| row.get(&column).map(|value| value / width);
        let classes: Vec<Option<i64>> = rows.iter().map(|row| class(&self.row(*row))).collect();
        Rc::new(move |row| classes.contains(&class(row)))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub shape: Rc<Shape>,
    pub rows: BTreeMap<RowId, Rc<Row>>,
}

impl Table {
    pub fn new(serial: Serial, name: &'static str, keyed: bool, partitioning: Partitioning) -> Table {
        let column =
            |(at, name): (usize, &str)| Column { id: (serial, at), name: name.into(), default: None };
        let columns = ["id", "p", "v"].into_iter().enumerate().map(column).collect();
        let rules = keyed.then_some(Rule::Key).into_iter().collect();
        Table { shape: Rc::new(Shape { name, rules, columns, partitioning }), rows: BTreeMap::new() }
    }

    pub fn contents(&self) -> Vec<Values> {
        crate::rows::sorted(self.rows.values().map(|row| row.values(&self.shape.columns)).collect())
    }

    /// The ids of the rows that repeat a primary or unique key.
    pub fn doubled_keys(&self) -> Vec<Option<i64>> {
        let has = |rule| self.shape.rules.contains(&rule);
        let mut ids = BTreeSet::new();
        let mut pairs = BTreeSet::new();
        let is_doubled = |row: &&Rc<Row>| {
            let repeats_id = !ids.insert(row.key());
            let repeats_pair = row.get(self.shape.column(P)).is_some_and(|p| !pairs.insert((row.key(), p)));
            has(Rule::Key) && repeats_id || has(Rule::UniqueIdAndP) && repeats_pair
        };
        self.rows.values().filter(is_doubled).map(|row| row.key()).collect()
    }

    pub fn breaks_a_rule(&self) -> bool {
        let has = |rule| self.shape.rules.contains(&rule);
        let is_bad = |row: &Rc<Row>| {
            let [id, p, v] = [ID, P, V].map(|at| row.get(self.shape.column(at)));
            has(Rule::RequiredP) && p.is_none()
                || has(Rule::SmallSum) && id.zip(v).is_some_and(|(id, v)| id + v >= 12)
        };
        self.rows.values().any(is_bad) || !self.doubled_keys().is_empty()
    }
}

pub fn find(state: &State, name: &str) -> Option<Serial> {
    state.iter().find(|(_, table)| table.shape.name == name).map(|(id, _)| *id)
}

/// The rows of table `id` that are in `state` and not in `other`.
pub fn only_in(state: &State, other: &State, id: Serial) -> Vec<(RowId, Rc<Row>)> {
    let rows = state.get(&id).into_iter().flat_map(|table| &table.rows);
    let absent = |row: &RowId| !other.get(&id).is_some_and(|table| table.rows.contains_key(row));
    rows.filter(|(row, _)| absent(row)).map(|(id, row)| (*id, row.clone())).collect()
}

/// An action bound to a table and its columns, so that it means the same in a later state.
pub struct Statement {
    pub serial: Serial,
    pub table: Serial,
    pub action: Action,
    /// The table as the statement saw it; for a creation or a restore, as it is to be.
    pub subject: Table,
}

/// What the caller of a statement learns.
#[derive(Debug, Default, PartialEq)]
pub struct Answer {
    /// The first three columns of the rows read.
    pub rows: Vec<Values>,
    pub added: usize,
    pub removed: usize,
}

impl Statement {
    pub fn new_column_name(&self) -> String {
        format!("c{}", self.serial)
    }

    pub fn new_rows(&self) -> &[NewRow] {
        use Action::*;
        match &self.action {
            Append(rows) | Overwrite(_, rows) | OverwritePartitions(rows) | Upsert(rows) | Merge(rows) => {
                rows
            }
            MergeByClauses(rows, _) => rows,
            _ => &[],
        }
    }

    /// The rows that it reads or replaces.
    pub fn range(&self) -> Option<Predicate> {
        use Action::*;
        let shape = &self.subject.shape;
        Some(match (&self.action, shape.partitioning) {
            (Read(filter) | Overwrite(filter, _) | Delete(filter) | Update(filter, _), _) => {
                shape.predicate(*filter)
            }
            (Upsert(rows) | Merge(rows) | MergeByClauses(rows, None), _) => shape.alike(rows, ID, 1),
            (MergeByClauses(rows, Some(synced)), _) => {
                let ranges = [shape.alike(rows, ID, 1), shape.predicate(*synced)];
                Rc::new(move |row| ranges.iter().any(|range| range(row)))
            }
            (OverwritePartitions(rows), Partitioning::ByP) => shape.alike(rows, P, 1),
            (OverwritePartitions(rows), Partitioning::ByIds) => shape.alike(rows, ID, 4),
            (OverwritePartitions(_), Partitioning::None) => shape.predicate(Filter::All),
            _ => return None,
        })
    }

    /// Whether its input breaks a rule whatever the table holds.
    pub fn is_malformed(&self) -> bool {
        let (rows, shape) = (self.new_rows(), &self.subject.shape);
        match self.action {
            Action::Upsert(_) | Action::Merge(_) | Action::MergeByClauses(..) => {
                rows.iter().map(|row| row.0).collect::<BTreeSet<_>>().len() < rows.len()
            }
            Action::Overwrite(filter, _) => !rows.iter().all(|row| shape.predicate(filter)(&shape.row(*row))),
            _ => false,
        }
    }

    pub fn apply(&self, state: &mut State) -> Answer {
        match self.action {
            Action::Create { .. } | Action::Restore(_) => {
                drop(state.insert(self.table, self.subject.clone()))
            }
            Action::Drop => drop(state.remove(&self.table)),
            Action::MergeByClauses(..) => {
                return self.merge(state.get_mut(&self.table).expect("the table is gone"));
            }
            _ => return self.change(state.get_mut(&self.table).expect("the table is gone")),
        }
        Answer::default()
    }

    fn merge(&self, table: &mut Table) -> Answer {
        let seen = &self.subject.shape;
        let (id, v) = (seen.column(ID), seen.column(V));
        let range = self.range().unwrap();
        let given = |key| self.new_rows().iter().find(|row| Some(row.0) == key).map(|row| row.2);
        let absent =
            self.new_rows().iter().filter(|new| table.rows.values().all(|row| row.key() != Some(new.0)));
        let mut new: Vec<Row> =
            absent.map(|new| Row([(id.id, Some(new.0)), (v.id, Some(new.2))].into())).collect();
        let before = table.rows.len();
        table.rows.retain(|_, old| match given(old.key()) {
            None => !range(old),
            Some(0) => false,
            // An equal value fits the clause, but the row does not change, so it stays the same row.
            Some(value) if old.get(v).is_some_and(|own| value > own) => {
                let mut row = Row::clone(old);
                row.0.insert(v.id, Some(value));
                new.push(row);
                false
            }
            Some(_) => true,
        });
        let answer = Answer { rows: Vec::new(), added: new.len(), removed: before - table.rows.len() };
        table.rows.extend(new.into_iter().enumerate().map(|(at, row)| ((self.serial, at), Rc::new(row))));
        answer
    }

    fn change(&self, table: &mut Table) -> Answer {
        let seen = &self.subject.shape;
        let range = self.range().unwrap_or(Rc::new(|_| false));
        let matched: Vec<Rc<Row>> = table.rows.values().filter(|row| range(row)).cloned().collect();
        let mut new: Vec<Row> = self.new_rows().iter().map(|row| seen.row(*row)).collect();
        let shape = &mut table.shape;
        match self.action {
            Action::Read(_) => {
                let rows = matched.iter().map(|row| row.values(&seen.columns[..3])).collect();
                return Answer { rows: crate::rows::sorted(rows), ..Answer::default() };
            }
            Action::Update(_, position) => new.extend(matched.iter().map(|old| {
                let (mut row, column) = (Row::clone(old), seen.column(position));
                row.0.insert(column.id, old.get(column).map(|value| value + 1));
                row
            })),
            Action::AddColumn(default) => Rc::make_mut(shape).columns.push(Column {
                id: (self.serial, 0),
                name: self.new_column_name(),
                default,
            }),
            Action::DropLastColumn => drop(Rc::make_mut(shape).columns.pop()),
            Action::RenameColumn(position) => {
                Rc::make_mut(shape).columns[position % seen.columns.len()].name = self.new_column_name()
            }
            Action::Repartition(partitioning) => Rc::make_mut(shape).partitioning = partitioning,
            Action::Toggle(rule) if seen.rules.contains(&rule) => {
                Rc::make_mut(shape).rules.retain(|own| *own != rule)
            }
            Action::Toggle(rule) => Rc::make_mut(shape).rules.extend([rule]),
            Action::Rename(name) => Rc::make_mut(shape).name = name,
            _ => {}
        }
        let answer = Answer { rows: Vec::new(), added: new.len(), removed: matched.len() };
        table.rows.retain(|_, row| !range(row));
        table.rows.extend(new.into_iter().enumerate().map(|(at, row)| ((self.serial, at), Rc::new(row))));
        answer
    }
}
