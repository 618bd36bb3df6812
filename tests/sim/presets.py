"""Drivers made from a preset with some tables replaced."""

from cqctl.config.catalogue import preset
from cqctl.config.drivers import make_driver
from cqctl.config.reader import read_tables, validate


def driver_for(name, driver=None, **tables):
    original = read_tables(preset(name))
    made = make_driver(validate(original | tables | {"driver": original["driver"] | (driver or {})}))
    made.attach()
    made.open()
    return made
