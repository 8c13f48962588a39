"""Lists as parameters, tuples, and the parts of times."""

from datetime import date
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bergy import InvalidInputError


@pytest.fixture
def table(db):
    schema = {"id": "long", "day": "date", "owner": "uuid", "tags": "list<string>"}
    table = db.create_table("t", schema, primary_key=["id", "day"])
    table.append(
        [{"id": n, "day": date(2020 + n, n, 1), "owner": UUID(int=n), "tags": [str(n)]} for n in range(1, 6)]
    )
    return table


@pytest.mark.parametrize("kind", [list, tuple, set, np.array, pd.Series, pl.Series, pa.array])
def test_in_takes_any_collection(table, kind):
    assert table.count("id IN ?", params=[kind([1, 3, 9])]) == 2
    assert table.count("id NOT IN ?", params=[kind([])]) == 5


def test_tuples_delete_by_a_composite_key(table):
    keys = [(1, date(2021, 1, 1)), (2, "2022-02-01"), (3, date(2021, 1, 1))]
    assert table.delete("(id, day) IN ?", params=[keys]).rows_deleted == 2
    assert table.count("owner IN ? AND year(day) > 2023", params=[[UUID(int=3), UUID(int=4)]]) == 1


def test_a_list_column_is_set_and_searched(table):
    table.update({"tags": ["a", "1"]}, where="id = 2")
    assert table.count("list_contains(tags, ?)", params=["1"]) == 2


def test_what_is_no_list_of_values_is_refused(table):
    endless = []
    endless.append(endless)
    for value in [endless, {"id": 1}, pd.DataFrame({1: [1]}), [[1, 2]], [object()]]:
        with pytest.raises(InvalidInputError):
            table.delete("id IN ?", params=[value])
    assert table.count() == 5
