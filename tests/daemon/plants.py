"""The released format-1 fixture names its driver by this module, and a released fixture never changes."""

from tests.support.drivers import Integrator

__all__ = ["Integrator"]
