"""What each way of talking can tell of a stop, and of an action that was refused."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cqctl.driver import Drop, Stop
from cqctl.errors import DriverError
from cqctl_drivers.codecs.native import seal, unseal
from cqctl_drivers.dialogues.acks import Acks
from cqctl_drivers.serial_driver import SerialDriver
from cqctl_drivers.zmq_driver import ZmqDriver
from tests.support.standins import Asker, SerialDevice, ZmqPeer, good_sample, make_rig, opened, read, wait_for
from tests.support.supply import DEAF_TIME, Supply

RIG = make_rig(h=0.5)
LINKS = ["healthy", "slow", "dozing", "refusing", "deaf", "gone"]
ways = pytest.mark.parametrize("streams", [False, True], ids=["polled", "stream"])


def keys_of(supply):
    return {key: value for key, value in supply.driver.items() if key != "kind"}


@contextlib.contextmanager
def driving(supply):
    with opened(SerialDriver, RIG, **keys_of(supply)) as driver:
        good_sample(driver)
        driver.start()
        for _ in range(6):
            good_sample(driver)
            driver.write({"u": 50.0})
        wait_for(supply.is_driven)
        good_sample(driver)
        yield driver


def verdict_of(stop):
    try:
        return stop()
    except DriverError as error:
        return str(error)


@ways
@pytest.mark.parametrize("acks", [True, False], ids=["ack", "no ack"])
@pytest.mark.parametrize("is_fresh", [False, True], ids=["in the loop", "in a fresh process"])
def test_a_stop_arrives_or_is_said_not_to(tmp_path, acks, streams, is_fresh):
    def outcome(link):
        with Supply(tmp_path / link, acks, streams) as supply:
            with driving(supply) as driver:
                supply.turn(link)
                if not is_fresh:
                    driver.write({"u": 60.0})
                    driver.make_safe()
                    verdict = verdict_of(driver.await_stop)
            if is_fresh:
                fresh = SerialDriver(SerialDriver.Settings(**keys_of(supply)), RIG)
                verdict = verdict_of(fresh.make_safe_unattached)
            return verdict, supply.is_safe()

    with ThreadPoolExecutor(len(LINKS)) as pool:
        found = dict(zip(LINKS, pool.map(outcome, LINKS), strict=True))
    arrived = Stop.CONFIRMED if acks else Stop.SENT
    assert [found[link] for link in LINKS[:3]] == [(arrived, True)] * 3
    assert "ERROR: -221" in found["refusing"][0]
    assert "silent" in found["deaf"][0] or "did not answer" in found["deaf"][0]
    assert "link was lost" in found["gone"][0] or "cannot open" in found["gone"][0]


def test_the_ticks_that_go_on_do_not_keep_a_dozing_device_from_hearing_on_stop(tmp_path):
    with Supply(tmp_path / "tty", acks=False, streams=True) as supply, driving(supply) as driver:
        supply.turn("dozing")
        driver.make_safe()
        while driver.confirm_stop() is Stop.PENDING:
            good_sample(driver)
            driver.write(RIG.safe)
            time.sleep(DEAF_TIME / 10)
        assert supply.is_safe()


@ways
@pytest.mark.parametrize("words", [b"**ERROR: -221", b"front panel has control"])
def test_a_refused_action_spoils_its_sample_in_the_devices_words(tmp_path, streams, words):
    with Supply(tmp_path / "tty", streams=streams) as supply, driving(supply) as driver:
        supply.refusal, supply.link = words, "refusing"
        driver.write({"u": 60.0})
        bad = wait_for(lambda: not isinstance(sample := read(driver), dict) and sample)
        assert (bad.reason, words.decode() in bad.detail) == (Drop.REFUSED, True)
        driver.make_safe()
        assert words.decode() in verdict_of(driver.await_stop)
        supply.link = "healthy"
        driver.make_safe()
        assert (driver.await_stop(), supply.is_safe()) == (Stop.CONFIRMED, True)


@pytest.mark.parametrize(
    ("usual", "later", "is_refusal"),
    [
        ("OK", ["**ERROR: -221"], True),
        ("OK", ["LOCKED"], True),
        ("OK", ["12"], True),
        ("E", ["?"], True),
        ("ERR 4", ["ERR 4"], True),
        ('{"ok": true}', ['{"ok": false}'], True),
        ('{"error": 0}', ['{"error": 3}'], True),
        ('{"error": null}', ['{"error": null}'], False),
        ('+0,"No error"', ['+0,"No error"'], False),
        ("OK", ["Warning: 12 V is low", "OK"], False),
        ("50.00", ["-1.5e-3"], False),
        ("Target: 2.500", ["Target: -10.000"], False),
        ("u=50 error=1.25", ["u=0 error=-0.5"], False),
        ("relay ON", ["relay OFF"], False),
        ("ON 50", ["OFF"], False),
        ("OK*3F", ["OK*AB"], False),
        ("\x00\x01a", ["\x00\x02b"], False),
    ],
)
def test_an_answer_is_a_refusal_if_it_reports_an_error_or_is_unlike_the_earlier_ones(
    usual, later, is_refusal
):
    acks = Acks(1)
    for answers in [[usual]] * 5 + [later]:
        acks.refusal()
        acks.expect()
        for answer in answers:
            acks.hear(answer.encode())
    assert acks.refusal() == later[0].encode() * is_refusal


@pytest.mark.parametrize("dies", [False, True])
def test_silence_after_the_stop_is_excused_only_in_a_device_that_spoke_up_to_it(tmp_path, dies):
    supply = Supply(tmp_path / "tty", acks=False, streams=True)
    supply.stream = lambda: b"0.5\n" if supply.is_enabled and supply.link == "healthy" else None
    with supply, opened(SerialDriver, make_rig(h=0.01), **keys_of(supply)) as driver:
        driver.start()
        good_sample(driver)
        if dies:
            supply.turn("deaf")
            wait_for(lambda: not isinstance(read(driver, 0.05), dict))
        driver.make_safe()
        assert ("silent" if dies else Stop.SENT) in verdict_of(driver.await_stop)


def test_a_native_plant_confirms_by_answering_after_the_stop(tmp_path):
    def answer(line):
        verb, number, *_ = unseal(line).split()
        return seal(b"plant %b actions=u can=act" % number) + b"\n" if verb == b"hello" else None

    plant = SerialDevice(tmp_path / "tty", answer)
    with plant, opened(SerialDriver, make_rig(h=0.01), port=plant.port) as driver:
        driver.make_safe()
        assert driver.await_stop() is Stop.CONFIRMED
        assert plant.heard[-2].startswith(b"safe u=0")
        plant.answer = lambda line: None
        driver.make_safe()
        assert "has not answered" in verdict_of(driver.await_stop)


def test_a_zeromq_peer_that_is_connected_but_frozen_is_not_taken_to_have_stopped(tmp_path):
    peer = ZmqPeer(tmp_path, "pushpull", stream=lambda: b'{"x": 1}')
    with peer, opened(ZmqDriver, make_rig(h=0.01), codec="json", **peer.keys) as driver:
        good_sample(driver)
        peer.listen, peer.stream = lambda: time.sleep(0.01) or [], None
        driver.make_safe()
        assert "silent" in verdict_of(driver.await_stop)


def test_a_plant_that_has_stopped_asking_was_not_told(tmp_path):
    address = f"ipc://{tmp_path}/rig"
    with opened(ZmqDriver, make_rig(h=0.01), pattern="rep", bind=address, codec="json") as driver:
        with Asker(address, lambda: b'{"x": 1}'):
            good_sample(driver)
        driver.write({"u": 1.0})
        driver.make_safe()
        assert "could not be delivered" in verdict_of(driver.await_stop)


def test_two_names_for_one_rig_share_an_address(tmp_path):
    def shared(kind, *tables):
        first, second = (set(kind(kind.Settings(**keys), RIG).addresses()) for keys in tables)
        return bool(first & second)

    (tmp_path / "ttyACM0").touch()
    (tmp_path / "by-id").symlink_to("ttyACM0")
    assert shared(SerialDriver, {"port": f"{tmp_path}/by-id"}, {"port": f"{tmp_path}/ttyACM0"})
    assert shared(SerialDriver, {"port": "socket://localhost:7"}, {"port": "rfc2217://127.0.0.1:7"})
    assert shared(ZmqDriver, {"connect": "tcp://localhost:7"}, {"connect": "tcp://127.0.0.1:7"})
    assert not shared(ZmqDriver, {"connect": "tcp://127.0.0.1:7"}, {"connect": "tcp://127.0.0.1:8"})
    broker = {"pattern": "pubsub", "connect": "ipc://samples", "action_connect": "ipc://actions"}
    assert not shared(ZmqDriver, broker | {"action_topic": "a"}, broker | {"action_topic": "b"})
