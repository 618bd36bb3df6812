"""Logs as terminals, instruments and LabVIEW save them, and the time base that each gets."""

import io

import numpy as np
import pytest

from cqctl.analysis.train.columns import Wanted
from cqctl.analysis.train.csv_log import read_csv
from cqctl.analysis.train.resampling import resample
from cqctl.analysis.train.rows import BLOCK, RowCounts
from cqctl.config.reader import validate
from cqctl.errors import CqctlError
from tests.support import process
from tests.support.tables import tables, toml
from tests.support.workbench import write_log
from tests.train.logs import H, assert_knows_the_integrator, integrator, walk

ROWS = [(k, round(np.sin(k / 7), 2), k // 5 % 3 - 1) for k in range(60)]
PUTTY = "=~=~=~=~=~=~=~=~=~=~=~= PuTTY log 2024.03.20 12:00:00 =~=~=~=~=~=~=~=~=~=~=~=\n"
LABVIEW = (
    "LabVIEW Measurement\t\nSeparator\tTab\nDate\t2024/03/20\nTime\t12:00:00,5\n***End_of_Header***\t\n\t\n"
    "Channels\t2\t\t\nSamples\t60\t60\t\nTime\t12:00:00,7\t12:00:00,7\t\nX0\t0,0E+0\t0,0E+0\t\n"
    "Delta_X\t2,000000E-2\t2,000000E-2\t\n***End_of_Header***\t\t\t\nX_Value\tLevel\tPump\tComment\n"
)
NUMBERED = {"x": "1", "u": "2"}


def read(text, h=0.02, mapping=(), **changes):
    """Each tick as a row of (ticks since the last, x, u), and the counts."""
    changes = {"loop": {"h": h}, "learning": {"planning": True}} | changes
    config, counts = validate(tables(**changes), with_driver=False), RowCounts()
    log = read_csv("log.txt", io.StringIO(text, newline=None), Wanted(config, dict(mapping)), None, counts)
    ticks = list(resample(log, counts))
    counts.used = sum(rows for *_, rows in ticks)
    return np.array([(advance, sample["x"], sample["action.u"]) for advance, _, sample, _ in ticks]), counts


def lines(spell):
    return "".join(spell(*row) + "\n" for row in ROWS)


def clock(seconds, digits=3):
    return f"12:00:{seconds:0{3 + digits if digits else 2}.{digits}f}"


def batched(k):
    """A terminal looks at its port 30 times a second."""
    return clock(np.ceil(k * 0.02 * 30) / 30)


UNTIMED = {
    "no header": (lines(lambda k, x, u: f"{x:.2e}\t{u:.2e}"), NUMBERED, {}),
    "no header, below a banner": ("Ready.\n" + lines(lambda k, x, u: f"{x} {u}"), NUMBERED, {}),
    "no header, decimal commas": (lines(lambda k, x, u: f"{x};{u}".replace(".", ",")), NUMBERED, {}),
    "the driver's fields": (lines(lambda k, x, u: f"{u},{x}"), {}, {"fields": ["u", "x"]}),
    "titles by number": ("a,a\nV,V\n" + lines(lambda k, x, u: f"{x},{u}"), NUMBERED, {}),
    "too few titles": ("x,u\n" + lines(lambda k, x, u: f"{x},{u},7,7"), NUMBERED, {}),
    "plotter": (lines(lambda k, x, u: f"x:{x},u:{u}"), {}, {}),
    "spaced pairs": (lines(lambda k, x, u: f"u = {u} x = {x}"), {}, {}),
    "teleplot": (lines(lambda k, x, u: f">x:{x}\n>u:{u}"), {}, {}),
    "json": (lines(lambda k, x, u: f'{{"u": {u}, "imu": {{"x": {x}}}}}'), {"x": "imu.x"}, {}),
    "units": (
        PUTTY + "ust: 0.1lbs\n\0\0" + lines(lambda k, x, u: f"PWM Percent: {u:.2f}%, Thrust: {x}lbs"),
        {"x": "Thrust", "u": "PWM Percent"},
        {},
    ),
    "units, a line each": (lines(lambda k, x, u: f"Level: {x} m\nPump: {u}%"), NUMBERED, {}),
    "units alone": (lines(lambda k, x, u: f"{x}V, {u}%"), NUMBERED, {}),
    "the driver's template": (
        PUTTY + lines(lambda k, x, u: f"PWM Percent: {u:.2f}%, Thrust: {x}lbs, RPM: 0"),
        {},
        {"read": "PWM Percent: {u}%, Thrust: {x}lbs"},
    ),
    "the driver's template of two lines": (
        lines(lambda k, x, u: f"Level: {x} m\nPump: {u}%"),
        {},
        {"read": "Level: {x} m\nPump: {u}%"},
    ),
    "a temperature called Ts": ("x,u,Ts,Tset\n" + lines(lambda k, x, u: f"{x},{u},{20 + x},45"), {}, {}),
    "units in the cells": ("x;u\n" + lines(lambda k, x, u: f"{x} °C;{u}%".replace(".", ",")), {}, {}),
    "temperatures that rise": (
        "x,u,T,TempSet,T min,torque\n" + lines(lambda k, x, u: f"{x},{u},{k},{k // 30},{k**2},0"),
        {},
        {},
    ),
    "a row number": ("n,x,u\n" + lines(lambda k, x, u: f"{k},{x},{u}"), {}, {}),
}
TIMED = {
    "arduino": (lines(lambda k, x, u: f"{batched(k)} -> {x},{u}"), NUMBERED),
    "arduino, titles": (f"{clock(0)} -> x,u\n" + lines(lambda k, x, u: f"{batched(k)} -> {x},{u}"), {}),
    "arduino, pairs": (lines(lambda k, x, u: f"{batched(k)} -> x:{x},u:{u}"), {}),
    "tera term": (lines(lambda k, x, u: f"[2024-03-20 {batched(k)}] {x}\t{u}"), NUMBERED),
    "millis among pairs": (lines(lambda k, x, u: f"time:{20 * k},x:{x},u:{u}"), {}),
    "labview": (LABVIEW + lines(lambda k, x, u: f"\t{x}\t{u}".replace(".", ",")), {"x": "Level", "u": "3"}),
    "labview, by number": (LABVIEW + lines(lambda k, x, u: f"\t{x}\t{u}"), {"x": "2", "u": "3"}),
    "labview, with times": (LABVIEW + lines(lambda k, x, u: f"{k / 50}\t{x}\t{u}"), {"x": "2", "u": "3"}),
    "scope": (
        "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-6.0e-01,2.000000e-02\n"
        + lines(lambda k, x, u: f"{k},{x},{u},"),
        {"x": "CH1", "u": "CH2"},
    ),
    "scope, in seconds": (
        "X,CH1,CH2,\nSecond,Volt,Volt,\n" + lines(lambda k, x, u: f"{k / 50 - 0.6:e},{x},{u},"),
        {"x": "2", "u": "3"},
    ),
    "Ts once": ("x,u,Ts,\n" + lines(lambda k, x, u: f"{x},{u},{'' if k else 0.02},"), {}),
    "Ts in each row": ("x;u;Ts (ms)\n" + lines(lambda k, x, u: f"{x};{u};20"), {}),
    "a measured dt": ("x,u,dt_ms\n" + lines(lambda k, x, u: f"{x},{u},{20 + k % 2 / 100}"), {}),
    "a stated rate": ("# Sample Rate = 0.05 kHz\nx,u\n" + lines(lambda k, x, u: f"{x},{u}"), {}),
    "a stated interval": ("Sample Interval,0.02,\nx,u\n" + lines(lambda k, x, u: f"{x},{u}"), {}),
    "Hora": ("Fecha,Hora,x,u\n" + lines(lambda k, x, u: f"20/03/2024,{clock(k / 50)},{x},{u}"), {}),
    "a clock in tenths": (
        "Date,Reloj,x,u\n" + lines(lambda k, x, u: f"3/20/24,{clock(k // 5 / 10)},{x},{u}"),
        {},
    ),
    "mS": ("Tiempo (mS),x,u\n" + lines(lambda k, x, u: f"{20 * k},{x},{u}"), {}),
    "unpadded": ("RTC,x,u\n" + lines(lambda k, x, u: f"2024/3/5 9:5:{k / 50:g},{x},{u}"), {}),
    "p. m.": ("Hora;x;u\n" + lines(lambda k, x, u: f"1:00:{k / 50:05.2f} p. m.;{x};{u}"), {}),
    "Zeit": ("Zeit [ms];x;u\n" + lines(lambda k, x, u: f"{20 * k};{x};{u}"), {}),
    "a unit of time": ("Dauer (s),x,u\n" + lines(lambda k, x, u: f"{k / 50},{x},{u}"), {}),
    "a time by number": (lines(lambda k, x, u: f"{x},{u},{k / 50}"), NUMBERED | {"time": "3"}),
}


def assert_is_whole(found, counts):
    np.testing.assert_allclose(found, [(1 if k else -1, x, u) for k, x, u in ROWS], atol=1e-9)
    assert (counts.used, counts.dropped) == (60, {})


@pytest.mark.parametrize("way", UNTIMED)
def test_a_log_with_no_time_is_read_and_says_what_was_assumed(way):
    text, mapping, driver = UNTIMED[way]
    found, counts = read(text, mapping=mapping, driver=driver)
    assert_is_whole(found, counts)
    assert "ASSUMED to be loop.h = 0.02 s" in counts.notes[0]


@pytest.mark.parametrize("way", TIMED)
def test_the_rate_in_a_file_is_used_and_a_shorter_h_is_refused(way):
    text, mapping = TIMED[way]
    assert_is_whole(*read(text, mapping=mapping))
    assert len(read(text, 0.1, mapping)[0]) == 12
    with pytest.raises(
        CqctlError, match=r"by .*, its rows are 0\.0(2|199|200)\d* s apart.* Set loop.h = 0\.0"
    ):
        read(text, 0.01, mapping)


@pytest.mark.parametrize(
    ("text", "mapping", "cause"),
    [
        ("6.41e+00\t4.77e+00\n" * 9, {}, r"no header.*--column x=1 --column u=2.*1: 6.41e\+00, 2: 4.77e\+00"),
        ("6.41\t4.77\n" * 9, {"x": "1", "u": "3"}, "no column 3. They count from 1 to 2"),
        ("x,u\n" + "1,5,0,25\n" * 9, {}, "4 cells under 2 titles.*decimal commas"),
        ("Temp,Press\n" + "0.1,1.5,0.2,3\n" * 9, {}, r"4 cells under 2 titles \(Temp, Press\)\. Give"),
        (lines(lambda k, x, u: f"{x},{u},{k / 4}"), NUMBERED, "column 3 rises by 0.25.*--column time=3"),
        ("Scan rate: 3 scans/min\nx,u\n" + "0,1\n" * 9, {}, "line 1, Scan rate = 3 scans/min.*unknown unit"),
        (lines(lambda k, x, u: f"PWM: {u}%, Thrust: {x}lbs"), {}, "no column for x, u, only PWM, Thrust"),
        ("time,x,u\n" + lines(lambda k, x, u: f"{k},{x},{u}"), {}, "are 1 s apart"),
        ("time,x,u\n" + lines(lambda k, x, u: f"{50 * k},{x},{u}"), {}, "Set loop.h = 0.05.*milliseconds"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_names_the_cause(text, mapping, cause):
    with pytest.raises(CqctlError, match=cause):
        read(text, mapping=mapping)


def test_a_garbled_line_is_dropped_and_leaves_a_gap():
    text = UNTIMED["plotter"][0].replace("x:0.28,u:-1", "x:0.2", 1).replace("x:0.54,u:-1", "overheated", 1)
    found, counts = read(text)
    assert len(found) == 58
    assert found[2:4, 0].tolist() == [2, 2]
    assert counts.dropped == {"malformed": 2}


def test_labview_segments_are_not_read_as_rows():
    text, mapping = TIMED["labview"]
    found, counts = read(text + text[text.index("Channels") :], mapping=mapping)
    assert (len(found), counts.dropped, abs(found[:, 1]).max()) == (120, {}, 1)


def jittery(rows, seed=0):
    """Whole milliseconds, 15 to 26 apart, in slow and quick spells."""
    spells = np.repeat(np.random.default_rng(seed).uniform(16, 24.8, rows // 20), 20)
    return np.cumsum(np.round(spells + np.random.default_rng(seed).uniform(-1, 1, rows)))


@pytest.mark.parametrize("h", [0.02, 0.04, 0.033, 0.19])
def test_a_jittery_log_is_resampled_whole(h):
    times = jittery(3 * BLOCK // 20 * 20)
    actions = np.random.default_rng(1).uniform(-1, 1, len(times))
    text = "time,x,u\n" + "".join(f"{t:.0f},{t / 7e5},{u}\n" for t, u in zip(times, actions, strict=True))
    found, counts = read(text, h)
    assert (counts.used, counts.dropped, set(found[1:, 0])) == (len(times), {}, {1})
    ticks = times[0] + 1000 * h * np.arange(len(found))
    assert times[-1] - ticks[-1] < 1000 * h
    np.testing.assert_allclose(found[:, 1], ticks / 7e5, atol=1e-9)
    integral = np.interp(ticks, times, np.append(0, np.cumsum(np.diff(times) * actions[:-1])))
    np.testing.assert_allclose(found[:-1, 2], np.diff(integral) / (1000 * h), atol=1e-5)


def test_nothing_is_interpolated_across_a_wrap_or_a_glitch():
    times = jittery(400)
    angles = (times / 300 + 1) % 2 - 1
    angles[200] = 32767
    found, _ = read("time,x,u\n" + "".join(f"{t},{x},0\n" for t, x in zip(times, angles, strict=True)))
    error = (found[:, 1] - (times[0] + 20 * np.arange(len(found))) / 300 + 1) % 2 - 1
    assert (abs(error) < 0.05)[found[:, 1] != 32767].all()


def test_a_jittery_log_gives_the_known_value_function(tmp_path):
    times, log = jittery(400) * H / 20, walk(400)
    for row in range(1, 400):
        log["x"][row] = log["x"][row - 1] + log["u"][row - 1] * (times[row] - times[row - 1])
        log["u"][row] = -np.sign(log["x"][row]) if abs(log["x"][row]) > 0.85 else log["u"][row]
    report = (bench := integrator(tmp_path))("train", write_log(tmp_path / "log.csv", log | {"time": times}))
    assert (report["used"], report["pieces"]) == (400, 1)
    assert_knows_the_integrator(bench)


def test_ten_good_steps_among_thousands_of_wild_rows_save_no_policy(tmp_path):
    log = walk(3000)
    log["x"][14:] = np.random.default_rng(0).uniform(1e3, 1e6, 2986)
    bench = integrator(tmp_path)
    assert "rows are wild" in bench("train", write_log(tmp_path / "log.csv", log), status=1)["error"]
    assert not bench.files()


def test_the_encoding_is_the_marks_or_the_users(tmp_path):
    bench, path = integrator(tmp_path), write_log(tmp_path / "log.csv", walk(60))
    text, column = path.read_text().replace(",x,", ",Höhe,"), ("--column", "x=Höhe")
    for encoding, options in [("utf-16", ()), ("cp1252", ("--encoding", "cp1252"))]:
        path.write_text(text, encoding)
        assert bench("train", path, *column, *options)["used"] == 60
    assert "--encoding cp1252" in bench("train", path, *column, status=1)["error"]
    path.write_text(text, "utf-16-be")
    assert "--encoding utf-16" in bench("train", path, *column, status=1)["error"]
    assert "no text encoding" in bench("train", path, "--encoding", "rot13", status=2)["error"]


def test_check_accepts_a_config_with_no_driver_and_run_does_not(tmp_path):
    (path := tmp_path / "rig.toml").write_text(toml({k: v for k, v in tables().items() if k != "driver"}))
    assert "`run` needs one" in process.cqctl("check", path, check=True).stdout
    assert process.cqctl("run", path).returncode == 2
