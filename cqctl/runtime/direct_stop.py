"""Stopping a rig from a process that does not drive it, and keeping the latch true to what came of that."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cqctl.config.drivers import make_driver
from cqctl.config.reader import read_config
from cqctl.config.schema import Config
from cqctl.driver import Driver, Stop
from cqctl.driver_group import joint_verdict, stop_each
from cqctl.errors import CheckRig, ConfigError, CqctlError, describe
from cqctl.runtime.claims import claiming_rig, rig_addresses
from cqctl.runtime.control_socket import Unanswered
from cqctl.storage.last_config import last_config
from cqctl.storage.latch import note_stop, read_latch
from cqctl.storage.state_dir import Busy, owning

log = logging.getLogger(__name__)


def driven_config(path: Path, folder: Path) -> Config | None:
    """That of the last run, if it may have left its rig on. The file may have been edited since."""
    return last_config(folder, path.resolve().parent) if read_latch(folder).stop_error else None


def known_addresses(path: Path, folder: Path) -> Iterator[str]:
    with contextlib.suppress(CqctlError):
        for member in _stoppable(_driver(_configs(path, folder)[0], path)):
            yield from rig_addresses(member, path)


def stop_the_rest(path: Path, folder: Path) -> None:
    """A daemon that was found by an address may have only some of several devices. Raises CheckRig."""
    with contextlib.suppress(ConfigError):
        members = _stoppable(_driver(_configs(path, folder)[0], path))
        if len(members) > 1:
            outcomes = _send_stops(members, path, 0.0)
            try:
                joint_verdict([each for each in outcomes if not isinstance(each, Busy)])
            except CqctlError as error:
                raise CheckRig(str(error)) from None


def stop_directly(
    path: Path, folder: Path, patience: float | None, may_latch: bool = True
) -> tuple[Driver[Any], Stop]:
    """`patience` is for the rig's claim; with None it is not taken. Raises CheckRig and ConfigError."""
    first, *others = _configs(path, folder)
    driver, complaint, verdict = _driver(first, path), None, Stop.FAILED
    try:
        verdict = send_stop(driver, path, patience)
    except CqctlError as error:
        complaint = str(error)
    for config in others:
        # Another address is another rig, unless the first has gone: then it may be its new name.
        if _stop_addresses(edited := _driver(config, path)) == _stop_addresses(driver) or complaint:
            with contextlib.suppress(CqctlError):
                send_stop(edited, path, patience)
                log.info("The stop was also sent as %s now describes it.", path)
        else:
            log.warning("%s now names another rig. The stop went to the one that the last run drove.", path)
    if may_latch:
        keep_verdict(folder, complaint)
    if complaint:
        raise CheckRig(complaint)
    return driver, verdict


def send_stop(driver: Driver[Any], path: Path, patience: float | None) -> Stop:
    """Raises CqctlError, and Busy with nothing sent to a lone device."""
    if len(driver.members()) > 1:
        return joint_verdict(_send_stops(_stoppable(driver), path, patience))
    if driver.simulated:  # a simulation ended with its daemon
        return Stop.CONFIRMED
    with contextlib.ExitStack() as stack:
        try:
            if patience is not None:
                stack.enter_context(claiming_rig(driver, path, patience))
        except Unanswered:  # its owner hangs, and may yet wake and drive on
            _send(driver)
            raise
        return _send(driver)


def _send_stops(
    members: list[Driver[Any]], path: Path, patience: float | None
) -> list[Stop | Exception | None]:
    """Each under its own claim, so that one that is taken, dead or hung holds no other back."""
    # Those that name no address are all known by the file, which only one of them can claim.
    claimants = {tuple(rig_addresses(member, path)): member for member in members}.values()
    return stop_each(
        members,
        lambda member: send_stop(member, path, patience if member in claimants else None),
        patience or 0.0,
    )


def _stoppable(driver: Driver[Any]) -> list[Driver[Any]]:
    return [member for member in driver.members() if member.has_stop()]


def _stop_addresses(driver: Driver[Any]) -> set[str]:
    return {address for member in _stoppable(driver) for address in member.addresses()}


def _send(driver: Driver[Any]) -> Stop:
    try:
        return joint_verdict([driver.make_safe_unattached()])
    except Exception as error:  # a user's own driver may raise anything
        raise CqctlError(describe(error)) from None


def keep_verdict(folder: Path, complaint: str | None) -> None:
    """If the directory has an owner, the latch is that one's business."""
    if complaint or read_latch(folder).stop_error:
        try:
            with owning(folder, patience=0.0):
                note_stop(folder, complaint)
        except Busy:
            pass
        except (CqctlError, OSError) as error:
            log.warning("The latch could not be written: %s", error)


def stop_former_rig(driver: Driver[Any], path: Path, folder: Path) -> None:
    """Before a run that would forget it: a rig that was left on, and that the config no longer names.

    A run of several devices may fail on one before it reaches the others, so those are all stopped first.
    """
    if (config := driven_config(path, folder)) is None:
        return
    ours, former = set(driver.addresses()), _stoppable(_driver(config, path))
    others = [member for member in former if member.addresses() and ours.isdisjoint(member.addresses())]
    members = former if len(driver.members()) > 1 else others
    outcomes = stop_each(members, lambda member: send_stop(member, path, 0.0 if member in others else None))
    for member, outcome in zip(members, outcomes, strict=True):
        if isinstance(outcome, Exception):
            log.critical("%s", CheckRig(f"the last run may have left a device on ({describe(outcome)})"))
        elif member.addresses():
            log.warning("The stop was sent to %s, which the last run drove.", member.addresses()[0])


def _configs(path: Path, folder: Path) -> list[Config]:
    """The first is that of the rig to stop."""
    driven = driven_config(path, folder)
    try:
        config = read_config(path)
    except ConfigError:
        if (last := driven or last_config(folder, path.resolve().parent)) is None:
            raise
        return [last]
    if driven is None or _driver(driven, path).simulated:  # which has ended with its daemon
        return [config]
    is_same = (driven.driver, _driver(driven, path).rig.safe) == (
        config.driver,
        _driver(config, path).rig.safe,
    )
    return [driven] if is_same else [driven, config]


def _driver(config: Config, path: Path) -> Driver[Any]:
    return make_driver(config, path.resolve().parent)
