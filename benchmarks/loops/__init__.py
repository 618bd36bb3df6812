"""Everyday loops, from one sensor and a first config, beside the controllers that they would else have.

cqctl learns from nothing through `cqctl run`, on the plant's clock and with no load. Each test goes on from a
copy of that state, on a fresh plant with other setpoints and with loads: once frozen, and once still
learning. Scores are of the true error, and the conventional controller gets the same start and noise.

  Row      Learns for   Conventional controller
  batch    12 T         SIMC's PI, and AMIGO's PID for the travel. T, all lags and dead time, is 50 ticks.
  flow     180 s        SIMC's PI
  servo    15 s         a PID with three poles at 35 rad/s
  furnace  one profile  SIMC's PID
  tanks    1200 s       Johansson's two PIs. One tank springs a leak.
  hotend   480 s        SIMC's PID, from 25 to 200 °C
  delay    2160 s       SIMC's PID, with a continuous action. The heater has a declared delay of 30 s.
  relay    2160 s       the best of 112 thermostats that switches no more often. The dwell is 20 s.

The batch's mean is geometric. It is also tested frozen with 0.7 and 1.3 times the gain, and with a fifth more
dead time, while the PI keeps its tuning.
"""
