"""Making a plant safe from a process that has no loop. Loads without Numba."""

from typing import Any

from cqctl.driver import Driver


def make_safe(driver: Driver[Any]) -> None:
    """The driver is attached, and not open in this process."""
    driver.open()
    try:
        driver.make_safe()
    finally:
        driver.close()
