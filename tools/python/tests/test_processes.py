"""Threads, forks, Ctrl-C and exit."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import bergy


def test_threads_share_a_store(db, jobs):
    def bump(tx):
        table = tx.table("jobs")
        table.update({"tries": table.get(1)["tries"] + 1}, where="id = 1")

    def work(thread):
        for step in range(10):
            jobs.append([{"id": 100 + thread * 10 + step}])
            db.transact(bump, retries=1000)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert (jobs.count(), jobs.get(1)["tries"]) == (43, 40)


def test_writers_that_never_pause_each_get_their_turns(tmp_path):
    with bergy.open(tmp_path / "busy") as db:
        table = db.create_table("t", {"who": int})
        made, ended = [0, 0, 0], threading.Event()

        def write(who):  # Each handle has locks of its own, as a process has.
            try:
                with bergy.open(tmp_path / "busy") as own:
                    while min(made) < 30 and not ended.is_set():
                        own.table("t").append([{"who": who}])
                        made[who] += 1
            finally:
                ended.set()

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(write, range(3)))
        assert [table.count("who = ?", params=[who]) for who in range(3)] == made


def test_waiting_releases_the_gil(db, jobs):
    assert db.wait_for_commit(db.version, timeout=0.01) is None
    before = db.version
    writer = threading.Timer(0.05, jobs.append, [[{"id": 4}]])
    writer.start()
    assert db.wait_for_commit(after=before, timeout=120) == before + 1
    writer.join()


def test_only_one_of_many_creators_inserts_its_rows(db):
    ready = threading.Barrier(4)

    def create(thread):
        ready.wait()
        return db.create_table("t", [{"id": thread}], exist_ok=True).count()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(create, range(4))) == [1] * 4


@pytest.mark.parametrize("leave", ["os._exit(0)", "sys.exit(0)", "db.close(); os._exit(0)"])
def test_parent_and_children_all_write_after_a_fork(run_python, leave):
    script = f"""
        import itertools, os, sys, threading, warnings, bergy
        warnings.simplefilter("ignore", DeprecationWarning)
        db = bergy.open("s")
        table = db.create_table("t", {{"who": int, "n": int}})
        stop, written = threading.Event(), itertools.count()

        def keep_writing():  # so that a fork may come in the middle of a commit
            while not stop.is_set():
                table.append([{{"who": -1, "n": next(written)}}])

        thread = threading.Thread(target=keep_writing)
        thread.start()
        children = []
        for who in range(3):
            pid = os.fork()
            if pid == 0:
                for n in range(20):
                    table.append([{{"who": who, "n": n}}])
                assert len(table.scan(where="who = ?", params=[who]).to_pylist()) == 20
                {leave}
            children.append(pid)
        assert [os.waitpid(pid, 0)[1] for pid in children] == [0, 0, 0]
        stop.set()
        thread.join()
        db.close()
        with bergy.open("s") as db:
            table = db.table("t")
            print(table.count("who >= 0"), table.count("who = -1") == next(written), bool(db.verify()))
    """
    assert run_python(script) == "60 True True"


def test_a_child_cannot_finish_its_parents_transaction(run_python):
    script = """
        import os, sys, bergy
        db = bergy.open("s")
        table = db.create_table("t", {"n": int})
        tx = db.transaction()
        tx.table("t").append({"n": range(300_000)})
        if os.fork() == 0:
            try:
                tx.commit()
            except bergy.Error:
                sys.exit(0)
            sys.exit(1)
        assert os.wait()[1] == 0
        tx.commit()
        print(table.count("n >= 0"))
    """
    assert run_python(script) == "300000"


ENDLESS_WORK = {
    "a wait": "db.wait_for_commit(db.version)",
    "a lock": "bergy.open('held', exclusive=True, lock_timeout=1e6)",
    "a write from Python": "table.append({'n': n} for n in itertools.count())",
    # The stream is endless, and no Python code runs between its batches.
    "a write from a library": "table.append(sql.sql('SELECT range AS n FROM range(1000000000000)'))",
}


@pytest.mark.parametrize("work", ENDLESS_WORK)
def test_ctrl_c_interrupts_and_commits_nothing(run_python, work):
    script = f"""
        import itertools, os, signal, threading, bergy, duckdb
        signal.signal(signal.SIGINT, signal.default_int_handler)
        db, held, sql = bergy.open("s"), bergy.open("held", exclusive=True), duckdb.connect()
        table = db.create_table("t", {{"n": int}})
        try:
            threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
            {ENDLESS_WORK[work]}
        except KeyboardInterrupt:
            table.append([{{"n": 1}}])
            print(table.count(), list(db.path.glob("data/*")))
    """
    assert run_python(script) == "1 []"


def test_a_signal_handlers_own_exception_stops_an_import(run_python):
    script = """
        import signal, bergy
        with open("big.csv", "w") as file:
            file.write("a,b\\n" + "123456,some text\\n" * 6_000_000)

        def stop(*_):
            raise TimeoutError

        db = bergy.open("s")
        signal.signal(signal.SIGALRM, stop)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            db.import_file("t", ["big.csv"] * 100)
        except TimeoutError:
            print(db.table_names())
    """
    assert run_python(script) == "[]"


def test_exit_waits_for_nothing_that_is_left_open(run_python):
    script = """
        import itertools, threading, bergy, numpy, pyarrow
        db = bergy.open("s")
        table = db.create_table("t", pyarrow.table({"n": numpy.arange(600_000)}))
        half_read = pyarrow.RecordBatchReader.from_stream(table.scan())
        half_read.read_next_batch()
        tx = db.transaction()
        tx.table("t").append([{"n": -1}])

        def forever(work):
            threading.Thread(target=lambda: [work() for _ in itertools.count()], daemon=True).start()

        other = bergy.open("s")
        forever(lambda: db.wait_for_commit(10**9))
        forever(lambda: table.append([{"n": 0}]))
        forever(lambda: table.append({"n": -1} for _ in itertools.count()))
        forever(lambda: table.count("n > 5"))
        other.table("t").append([{"n": 0}])
        db.wait_for_commit(db.version)
    """
    run_python(script)
    check = "import bergy; db = bergy.open('s'); print(db.table('t').count('n < 0'), bool(db.verify()))"
    assert run_python(check) == "0 True"


@pytest.mark.parametrize(
    "call",
    [
        "append(generator())",
        "append([{'at': datetime(2020, 1, 1, tzinfo=Zone())}])",
        "append(Stream())",
        "count('at IN ?', params=[Items()])",
    ],
)
def test_exit_while_a_daemon_thread_runs_python_code_for_a_call(run_python, call):
    script = f"""
        import sys, threading, time, bergy
        from datetime import datetime, tzinfo

        inside = threading.Event()

        def spin(*_, **__):
            inside.set()
            while True:
                pass

        def generator():
            yield table.scan()
            spin()

        class Zone(tzinfo):
            utcoffset = spin

        class Stream:
            __arrow_c_stream__ = spin

        class Items:
            __len__ = __getitem__ = spin

        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)

        table = bergy.open("s").create_table("t", {{"at": "timestamptz"}})
        threading.Thread(target=lambda: table.{call}, daemon=True).start()
        inside.wait()
        sys.modules["slow_exit"] = SlowExit()
        print("done")
    """
    assert run_python(script) == "done"
