"""Files as people save them, read as far as the ticks."""

import io
import re
from datetime import datetime, timedelta

import numpy as np
import pytest

from cqctl.analysis.train.columns import Wanted
from cqctl.analysis.train.csv_log import read_csv
from cqctl.analysis.train.resampling import resample
from cqctl.analysis.train.rows import RowCounts
from cqctl.config.reader import validate
from cqctl.errors import CqctlError
from tests.support.tables import tables

ROWS = [(0, 0.5, 1), (1, -0.25, 0), (2, 1234.5, -1), (3, 1.125, 1), (4, 0, 0)]
CLEAN = "time,x,u\n" + "".join(f"{time},{x},{u}\n" for time, x, u in ROWS)
COMMAS = CLEAN.replace(",", ";").replace(".", ",")


def read(text, decimal=None, **mapping):
    """Each tick as (ticks since the last, x, u), and the counts."""
    config, counts = validate(tables(loop={"h": 1}), with_driver=False), RowCounts()
    log = read_csv("log.csv", io.StringIO(text, newline=None), Wanted(config, mapping), decimal, counts)
    return [
        (advance, sample["x"], sample["action.u"]) for advance, _, sample, _ in resample(log, counts)
    ], counts


def timed(spell, title="time"):
    return f"{title},x,u\n" + "".join(f"{spell(time)},{x},{u}\n" for time, x, u in ROWS)


def stamped(style):
    return timed(
        lambda time: (datetime(2024, 3, 20, 12, 59, 58, 250_000) + timedelta(seconds=time)).strftime(style)
    )


SAVED = {
    "crcrlf": CLEAN.replace("\n", "\r\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": COMMAS,
    "quoted decimal commas": re.sub(r"[^;\n]+", r'"\g<0>"', COMMAS).replace(";", ","),
    "thousands": COMMAS.replace("1234,5", "1.234,5"),
    "thin spaces": COMMAS.replace("1234,5", "1\u202f234,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned by spaces": "# " + CLEAN.replace(",", "   ").replace("\n", "\n  "),
    "title": 'sep=,\n"Run 7: x and u, cold\nOperator,Kim\n\n' + CLEAN,
    "case and units": CLEAN.replace("time,x,u", "TIME (s), X [m] ,U"),
    "units row": CLEAN.replace("\n", "\ns,m/s^2,V\n", 1),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "comment": CLEAN.replace("\n2,", "\n# lid opened at 2\n2,"),
    "index column": "".join(f"{i - 1 if i else ''},{line},\n" for i, line in enumerate(CLEAN.split())),
    "minus sign": CLEAN.replace("-", "−"),
    "bookkeepers' negatives": CLEAN.replace("-0.25", "(0.25)").replace("-1", "1-"),
    "no time": re.sub(r"^\w+,", "", CLEAN, flags=re.M).replace("\n", "\n\n"),
    "milliseconds": timed(lambda time: 5000 + 1000 * time, "t"),
    "minutes": timed(lambda time: time / 60, "time (min)"),
    "unix time": timed(lambda time: 1.7e9 + time, "timestamp"),
    "spreadsheet days": timed(lambda time: 45371.5 + time / 86400),
    "iso": stamped("%Y-%m-%dT%H:%M:%S.%f+02:00"),
    "day first": stamped("%d.%m.%Y %H:%M:%S"),
    "american": stamped("%m/%d/%Y %I:%M:%S %p"),
    "month name": stamped("%d %b %Y %H:%M:%S"),
    "clock": stamped("%H:%M:%S.%f"),
    "date beside time": stamped("%Y-%m-%d,%H:%M:%S").replace("time", "Date,Time"),
}


@pytest.mark.parametrize("way", SAVED)
def test_it_reads_as_the_clean_file_does(way):
    found, counts = read(SAVED[way])
    assert found == [(1 if time else -1, x, u) for time, x, u in ROWS]
    assert not counts.dropped


@pytest.mark.parametrize("style", ["%d.%m.%Y %H:%M:%S", "%m/%d/%Y %H:%M:%S", "%Y-%m-%d %H:%M:%S", "%H:%M:%S"])
@pytest.mark.parametrize("day", [4, 12, 31])
def test_midnight_is_no_gap(style, day):
    began = datetime(2024, 3, day, 23, 59, 58)
    assert read(timed(lambda time: (began + timedelta(seconds=time)).strftime(style)))[0] == read(CLEAN)[0]


@pytest.mark.parametrize("text", ["x;u\n1.020;1,500\n", "x;u\n980;1\n1.020;1\n"])
def test_points_that_may_mark_thousands_are_asked_about(text):
    with pytest.raises(CqctlError, match="--decimal"):
        read(text)
    assert read(text, ",")[0][-1][1] == 1020
    assert read("x;u\n22.125;100\n")[0] == [(-1, 22.125, 100)]


def test_a_log_with_no_time_says_so_and_splits_at_a_bad_row():
    found, counts = read("x,u\n1,0\n2,0\n#N/A,0\n4,0\n5,0\n6,0\n")
    assert [advance for advance, *_ in found] == [-1, 1, 2, 1, 1]
    assert "no time column" in counts.notes[0]
    assert counts.drops() == ["1 not_a_number, first at log.csv, line 4: x is '#N/A'"]


def test_gaps_restarts_and_repeats():
    times = [0, 1, 2.02, 2.98, 6, 7, 7, 8, 0, 1, 2, 9000, 9001]
    found, counts = read("time,x,u\n" + "".join(f"{time},0,0\n" for time in times))
    assert [advance for advance, *_ in found] == [-1, 1, 1, 1, 3, 1, 1, -1, 1, 1, 0, 1]
    assert counts.dropped == {"stale": 1}


def test_a_faster_log_gives_each_tick_its_mean_action():
    found, _ = read("time,x,u\n" + "".join(f"{row / 4},{row},{row}\n" for row in range(12)))
    np.testing.assert_allclose(found, [(-1, 0, 1.5), (1, 4, 5.5), (1, 8, 9.5)])


def test_columns_can_be_chosen():
    text = "ms,x,Position,Q1\n0,9,1,2\n1000,9,3,4\n2000,9,5,6\n"
    assert read(text, time="ms", x="position", u="Q1")[0] == [(-1, 1, 2), (1, 3, 4), (1, 5, 6)]
    with pytest.raises(CqctlError, match=r"no column 'y\[1\]'"):
        read(CLEAN.replace("x", "y[0]"), x="y[1]")


def test_a_cut_row_and_one_with_too_many_cells_are_dropped():
    _, counts = read(CLEAN + "5,0,5,1\n6,0.")
    assert counts.dropped == {"malformed": 2}


def test_a_stray_quote_does_not_swallow_the_rows_after_it():
    rows = "time,x,u,note\n" + "".join(f"{time},0,0,\n" for time in range(100))
    assert len(read(rows.replace("\n9,0,0,", '\n9,0,0,"lid off,\nand on again"'))[0]) == 100
    with pytest.raises(CqctlError, match=r"after line 10: .*quote"):
        read(rows.replace("\n9,0,0,", '\n9,0,0,"lid off'))


def test_the_decimal_mark_settles_what_is_ambiguous():
    text = CLEAN.replace("1234.5", '"1,234"').replace("1.125", "0")
    with pytest.raises(CqctlError, match=r"line 4: x = 1,234 may be about 1, or 1234.*--decimal"):
        read(text)
    assert [read(text, mark)[0][2][1] for mark in ".,"] == [1234, 1.234]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (CLEAN.encode("utf-16-le").decode(), "not UTF-8"),
        (CLEAN.replace(",u", ",volts"), "no column for u, only time, x, volts.*--column u="),
        (CLEAN.replace("time,", "x,", 1), "could both be x"),
        (timed(lambda time: 2.5 * time), "2.5 s apart, but loop.h is 1 s"),
        (timed(lambda time: 0.3 * time), "0.3 s apart, but loop.h is 1 s"),
        (timed(lambda time: -time), "backwards"),
        (timed(lambda time: time // 4), "same time.*--column time="),
        (stamped("%d.%m.%Y"), "same time.*--column time="),
        (COMMAS.replace("1,125", "1.125"), "may be about 1, or 1125"),
        (CLEAN + "9" * 100_000, "line 7 is over"),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_names_the_cause(text, cause):
    with pytest.raises(CqctlError, match=cause):
        read(text)
