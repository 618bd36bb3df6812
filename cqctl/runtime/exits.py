"""Unix signals that ask for a clean exit."""

import os
import signal

# Ctrl-Z too: a suspended controller would leave its last action on.
EXIT_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)


class ExitRequest:
    """Becomes readable once one of the signals has come. No handler interrupts what is under way."""

    def __init__(self) -> None:
        self._readable, self._writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        for number in EXIT_SIGNALS:
            signal.signal(number, lambda *_: None)
        signal.set_wakeup_fd(self._writable, warn_on_full_buffer=False)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, EXIT_SIGNALS)

    def fileno(self) -> int:
        return self._readable

    def take(self) -> bool:
        """Call when readable. False if it was only a signal that a driver handles."""
        return any(number in EXIT_SIGNALS for number in os.read(self._readable, 256))


def hold_exit_signals() -> None:
    """Until the next ExitRequest, in this process or its child."""
    signal.pthread_sigmask(signal.SIG_BLOCK, EXIT_SIGNALS)
