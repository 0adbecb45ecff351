import sqlite3
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from hil.errors import InputError
from hil.readings import Readings
from hil.store import DATABASE, Store


def readings_of(values, first=0):
    count = len(values)
    block = first + np.arange(count)
    return Readings(np.asarray(values), block * 1.0, block, np.zeros(count, bool), block * 0)


@given(arrays.arrays(st.sampled_from(["f8", "i2", "c16", "u1"]), arrays.array_shapes(max_dims=4)))
def test_readings_of_any_type_and_shape_come_back_exactly(values):
    with Store.create(None, {}, {}) as store:
        store.append("stage", len(values), readings_of(values))
        stored = store.readings("stage").values
    assert (stored.dtype, stored.shape) == (values.dtype, values.shape)
    assert stored.tobytes() == values.tobytes()


@given(st.lists(st.integers(-6, 6).filter(bool), max_size=12))
def test_appends_and_withdrawals_leave_each_block_once(moves):
    expected = [0]
    with Store.create(None, {}, {}) as store:
        store.append("stage", 1, readings_of(expected))
        for attempt, move in enumerate(moves, start=1):
            if move > 0:
                new = readings_of([attempt] * move, len(expected))
                expected += [attempt] * move
                store.append("stage", len(expected), new)
            else:
                expected = expected[:move]
                store.append("stage", len(expected))
        stored = store.readings("stage")
        assert store.done("stage") == len(expected)
    assert stored.values.tolist() == expected
    assert stored.block.tolist() == list(range(len(expected)))


def test_a_run_without_an_end_is_running_only_while_its_writer_lives():
    with Store.create(Path("run"), {}, {}) as writer, Store.open(Path("run")) as reader:
        writer.append("stage", 2, readings_of([1.0, 2.0]))
        assert (reader.status(), reader.done("stage")) == ("running", 2)
    with Store.open(Path("run")) as reader:
        assert reader.status() == "interrupted"


def test_the_database_alone_is_the_whole_run():
    with Store.create(Path("run #1?"), {"seed": 3}, {"x": np.arange(3)}):
        pass
    Path("copy").mkdir()
    Path("copy", DATABASE).write_bytes(Path("run #1?", DATABASE).read_bytes())
    with Store.open(Path("copy")) as store:
        assert (store.facts()["seed"], store.arrays()["x"].tolist()) == (3, [0, 1, 2])


def test_runs_that_cannot_be_read_say_why():
    with pytest.raises(InputError, match="is not a run"):
        Store.open(Path("absent"))
    with Store.create(Path("run"), {}, {}):
        pass
    database = sqlite3.connect(Path("run", DATABASE))
    database.execute("PRAGMA user_version=99")
    database.close()
    with pytest.raises(InputError, match="format 99; upgrade"):
        Store.open(Path("run"))
    Path("run", DATABASE).write_text("not a database, " * 20)
    with pytest.raises(InputError, match="is damaged"):
        Store.open(Path("run"))
