"""Ordered pages, indexes, constraints and automatic ids."""

import os
import random
import sqlite3

import pytest

import bergy


@pytest.fixture
def users(db):
    return db.create_table(
        "users",
        {"id": "long", "email": "string", "city": "string", "age": "int"},
        primary_key="id",
        auto_id="id",
        unique=["email"],
        indexes=["city", ("city", "age")],
        checks={"adult": "age >= 18"},
    )


def test_a_table_describes_its_rules(users):
    about = users.describe()
    assert (about.auto_id, about.unique, about.checks) == ("id", [("email",)], {"adult": "age >= 18"})
    assert about.indexes == [("city",), ("city", "age")]
    assert users.append([{"email": "a"}, {"id": None, "email": "b"}]).first_id == 1
    assert users.append([{"id": 9}]).first_id is None
    assert users.get(2)["email"] == "b"


def test_an_import_gets_ids_and_names_the_line_that_breaks_a_rule(db, users, tmp_path):
    file = tmp_path / "users.csv"
    for text, problem in [
        ("a,20\nb,17\n", "line 3.*adult"),
        ("a,20\nb,21\na,22\n", "line 2 and line 4.*unique"),
    ]:
        file.write_text("email,age\n" + text)
        with pytest.raises(bergy.ConstraintError, match=problem):
            db.import_file("users", file)
    file.write_text("email,age\na,20\n")
    first = db.import_file("users", file).first_id
    file.write_text("id,email\n,b\n")
    db.import_file("users", file)
    assert users.scan("id").to_pylist() == [{"id": first}, {"id": first + 1}]


def test_a_page_stays_a_page_in_a_lazy_frame(users):
    pl = pytest.importorskip("polars")
    users.append([{"age": age} for age in range(20, 30)])
    page = users.scan(order_by="age DESC", offset=7).to_polars(lazy=True)
    assert page.filter(pl.col("age") < 22).collect()["age"].to_list() == [21, 20]


class Twins:
    """One table in Bergy and in SQLite. SQLite's rules are indexes and triggers, which can be dropped."""

    def __init__(self, db, seed):
        self.dice = random.Random(seed)
        self.table = db.create_table(
            "t", dict.fromkeys(["id", "a", "b"], "long") | {"s": "string"}, auto_id="id"
        )
        self.table.set_primary_key("id")
        self.sqlite = sqlite3.connect(":memory:")
        self.sqlite.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, a INTEGER, b INTEGER, s TEXT)")
        self.rules = set()
        self.highest = 0

    def number(self):
        return self.dice.choice([None, *range(12)])

    def row(self):
        return {"a": self.number(), "b": self.number(), "s": self.dice.choice([None, "", "x", "X", "é", "y"])}

    def filter(self):
        a, b = self.dice.randrange(12), self.dice.randrange(12)
        choices = [
            f"a = {a}",
            f"a = {a} AND s = 'x'",
            f"b IN ({a}, {b})",
            f"b > {b}",
            "s IS NULL",
            f"id % 3 = {a % 3}",
        ]
        return self.dice.choice(choices)

    def both(self, ours, *statements):
        """Both succeed or both refuse. Returns what Bergy's call did."""
        try:
            with self.sqlite:
                for statement in statements:
                    self.sqlite.execute(*statement)
        except sqlite3.IntegrityError:
            with pytest.raises(bergy.ConstraintError):
                ours()
            return None
        return ours()

    def append(self):
        rows = [self.row() for _ in range(self.dice.randint(1, 4))]
        # Gaps are allowed, so SQLite's rows wait under negative ids until Bergy has chosen the first.
        inserts = [
            ("INSERT INTO t VALUES (?, ?, ?, ?)", (-1 - n, *row.values())) for n, row in enumerate(rows)
        ]
        if commit := self.both(lambda: self.table.append(rows), *inserts):
            assert commit.first_id > self.highest
            self.highest = commit.first_id + len(rows) - 1
            with self.sqlite:
                self.sqlite.execute("UPDATE t SET id = ? - 1 - id WHERE id < 0", (commit.first_id,))

    def upsert(self):
        row = {"id": self.dice.randint(1, self.highest + 3), **self.row()}
        delete = ("DELETE FROM t WHERE id = :id", row)
        if self.both(
            lambda: self.table.upsert([row]), delete, ("INSERT INTO t VALUES (:id, :a, :b, :s)", row)
        ):
            self.highest = max(self.highest, row["id"])

    def update(self):
        column, value, where = self.dice.choice("ab"), self.number(), self.filter()
        statement = (f"UPDATE t SET {column} = ? WHERE {where}", (value,))
        self.both(lambda: self.table.update({column: value}, where=where), statement)

    def delete(self):
        where = self.filter()
        self.both(lambda: self.table.delete(where), (f"DELETE FROM t WHERE {where}",))

    def toggle_index(self):
        columns, unique = self.dice.choice(
            [(("a", "s"), True), (("a", "b"), True), (("a",), False), (("b",), False)]
        )
        name = "on_" + "_".join(columns)
        create = f"CREATE {'UNIQUE' * unique} INDEX {name} ON t ({', '.join(columns)})"
        if name in self.rules:
            self.both(lambda: self.table.drop_index(columns), (f"DROP INDEX {name}",))
            self.rules.remove(name)
        elif self.both(lambda: self.table.add_index(columns, unique), (create,)):
            self.rules.add(name)

    def toggle_check(self):
        table = self.table
        name, broken, add, drop = self.dice.choice(
            [
                (
                    "sum",
                    "NOT (new.a + new.b < 18)",
                    lambda: table.add_check("sum", "a + b < 18"),
                    table.drop_check,
                ),
                ("b", "new.b IS NULL", lambda: table.make_required("b"), table.make_optional),
            ]
        )
        events = ["INSERT", "UPDATE"]
        abort = f"ON t WHEN {broken} BEGIN SELECT RAISE(ABORT, ''); END"
        triggers = [(f"CREATE TRIGGER {name}_{event} BEFORE {event} {abort}",) for event in events]
        if name in self.rules:
            self.both(lambda: drop(name), *[(f"DROP TRIGGER {name}_{event}",) for event in events])
            self.rules.remove(name)
        elif self.both(add, ("BEGIN",), *triggers, ("UPDATE t SET a = a",)):
            self.rules.add(name)

    def compact(self):
        self.table.compact()

    def compare(self):
        where = self.dice.choice([self.filter(), "true"])
        order = [
            f"{column} {self.dice.choice(['ASC', 'DESC'])}" for column in [*self.dice.sample("abs", 2), "id"]
        ]
        limit, offset = self.dice.choice([1, 3, 1000]), self.dice.choice([0, 0, 2])
        ours = self.table.scan(where=where, order_by=order, limit=limit, offset=offset).to_pylist()
        terms = ", ".join(f"{term} NULLS LAST" for term in order)
        theirs = self.sqlite.execute(
            f"SELECT * FROM t WHERE {where} ORDER BY {terms} LIMIT {limit} OFFSET {offset}"
        )
        assert [tuple(row.values()) for row in ours] == theirs.fetchall()


@pytest.mark.parametrize("seed", range(int(os.environ.get("BERGY_SQLITE_SEEDS", "4"))))
def test_random_calls_agree_with_sqlite(db, seed):
    twins = Twins(db, seed)
    steps = [twins.append] * 6 + [twins.upsert, twins.update, twins.toggle_index] * 2
    steps += [twins.delete, twins.toggle_check, twins.compact]
    for _ in range(120):
        twins.dice.choice(steps)()
        twins.compare()
    assert twins.table.count() == twins.sqlite.execute("SELECT count(*) FROM t").fetchone()[0]
    twins.sqlite.close()
