import threading

import pytest

from twingym.core import InputError, Stopped
from twingym.core.executor import OrderedExecutor
from twingym.core.journal import Journal
from twingym.core.report.numbers import percent
from twingym.core.report.tables import Table, as_latex, as_markdown, printable
from twingym.core.runs import Run


def test_a_torn_last_line_is_dropped_and_written_over(tmp_path):
    path = tmp_path / "records.jsonl"
    path.write_text('{"n":1}\n{"n":' + "2" * 100_000)
    journal = Journal(path)
    assert list(journal) == [{"n": 1}]
    assert journal.read(journal.append({"n": "\ud800"})) == {"n": "\ud800"}
    journal.close()
    assert list(journal) == [{"n": 1}, {"n": "\ud800"}]


def test_a_damaged_line_is_named(tmp_path):
    (tmp_path / "records.jsonl").write_text('{"n":1}\noops\n')
    with pytest.raises(InputError, match="Line 2"):
        list(Journal(tmp_path / "records.jsonl"))


def test_a_journal_that_cannot_be_written_stops_the_run(tmp_path):
    with pytest.raises(Stopped, match="Cannot write"):
        Journal(tmp_path / "gone" / "records.jsonl").append({})


def test_every_later_writer_is_told_why_the_journal_failed(tmp_path):
    """Any thread's error may be the one that the user sees."""
    journal = Journal(tmp_path / "gone" / "records.jsonl")
    for afterwards in (journal.path.parent.mkdir, journal.close, journal.close):
        with pytest.raises(Stopped, match=r"Cannot write .*No such file"):
            journal.append({})
        afterwards()
    assert not journal.path.exists()


def test_a_run_resumes_only_with_the_same_settings(tmp_path):
    with Run(tmp_path, "check", {"model": {"name": "a"}}, {"budget": 1}) as run:
        assert not run.resumed
        with pytest.raises(InputError, match="Another command"), Run(tmp_path, "check", {}, {}):
            pass
    with Run(tmp_path, "check", {"model": {"name": "a"}}, {"budget": 2}) as run:
        assert run.resumed
    changed = Run(tmp_path, "check", {"model": {"name": "b"}}, {})
    with pytest.raises(InputError, match=r"model\.name was 'a' and is now 'b'"), changed:
        pass


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [("report.json", "mine", "not a twingym run"), ("run.json", '{"version": 99}', "Upgrade")],
)
def test_a_run_overwrites_nothing_that_it_does_not_know(tmp_path, file, text, cause):
    (tmp_path / file).write_text(text)
    with pytest.raises(InputError, match=cause), Run(tmp_path, "check", {}, {}):
        pass
    assert (tmp_path / file).read_text() == text


def test_results_come_in_order_although_the_first_job_ends_last():
    others_done = threading.Barrier(2, timeout=10)

    def work(job):
        if job in (0, 9):
            others_done.wait()
        return job

    with OrderedExecutor(work, range(10), concurrency=2) as results:
        assert list(results) == list(range(10))


def test_an_early_stop_wastes_no_more_than_the_look_ahead():
    started = []
    with OrderedExecutor(started.append, range(1000), 8, ahead=lambda _: 5) as results:
        next(iter(results))
    assert len(started) <= 6


def test_a_jobs_error_reaches_the_reader():
    with (
        pytest.raises(ZeroDivisionError),
        OrderedExecutor(lambda n: 1 / n, [1, 0, 2], 2) as results,
    ):
        list(results)


def test_rounding_never_claims_perfection():
    values = (0, 1e-5, 0.1, 0.1234, 0.99999, 1, None)
    assert list(map(percent, values)) == ["0%", "<0.1%", "10%", "12.3%", ">99.9%", "100%", "n/a"]
    assert percent(0.1 + 0.2 - 0.3) == percent(0.3 - 0.2 - 0.1) == "0%"


def test_cells_stay_text():
    table = Table("T", ["a"], [["\\input{x} 5% | <b>\n"]])
    assert r"\textbackslash{}input\{x\} 5\% \textbar{} \textless{}b" in as_latex(table)
    assert r"| \\input{x} 5% \| \<b\> |" in as_markdown(table)
    assert printable("\x1b[2Jhi") == "\ufffd[2Jhi"
