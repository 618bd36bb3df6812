"""Unix signals that ask for a clean exit."""

import os
import signal

# Ctrl-Z too: a suspended controller would leave its last action on.
EXIT_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)


def exit_signals() -> list[signal.Signals]:
    """Under `nohup`, a hangup stays ignored."""
    is_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return [number for number in EXIT_SIGNALS if not (is_nohup and number is signal.SIGHUP)]


class ExitRequest:
    """Becomes readable once one of the signals has come. No handler interrupts what is under way."""

    def __init__(self) -> None:
        self._readable, self._writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        for number in exit_signals():
            signal.signal(number, lambda *_: None)
        signal.set_wakeup_fd(self._writable, warn_on_full_buffer=False)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, EXIT_SIGNALS)

    def fileno(self) -> int:
        return self._readable

    def take(self) -> str | None:
        """Call when readable. The signal's name, unless it was only one that a driver handles."""
        came = os.read(self._readable, 256)
        return next((number.name for number in EXIT_SIGNALS if number in came), None)


def hold_exit_signals() -> None:
    """Until the next ExitRequest, in this process or its child."""
    signal.pthread_sigmask(signal.SIG_BLOCK, EXIT_SIGNALS)
