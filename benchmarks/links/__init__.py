"""The serial and ZeroMQ drivers, each beside a baseline from the same run.

Rounds of cqctl and of the baseline alternate. A terminal's bytes pass through a kernel worker of ordinary
priority, so busy cores cost a serial link more ticks than they do ZeroMQ.
"""
