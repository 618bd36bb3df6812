"""Cut a byte stream into messages, in bounded memory, wherever the reads happen to split it."""

from cqctl_drivers.links.link import OVERSIZED


class Lines:
    """Lines ended by CR, LF or the device's own `eol`. Empty lines are left out."""

    def __init__(self, eol: bytes, limit: int) -> None:
        self.eol = eol
        self._mark = eol.strip(b"\r\n")
        self._limit = limit
        self.clear()

    def clear(self, torn: bool = False) -> None:
        """Forget the unfinished line. With `torn`, also whatever comes before the next line end."""
        self._fragment = b""
        self._skipping = torn

    def feed(self, data: bytes) -> list[bytes]:
        data = (self._fragment + data).replace(b"\r", b"\n")
        if self._mark:
            data = data.replace(self._mark, b"\n")
        lines = data.split(b"\n")
        self._fragment = lines.pop()
        if self._skipping and lines:
            self._skipping = False
            del lines[0]
        if len(data) > self._limit:
            lines = [OVERSIZED if len(line) > self._limit else line for line in lines]
            if len(self._fragment) > self._limit:
                if not self._skipping:
                    lines.append(OVERSIZED)
                self.clear(torn=True)
        return [line for line in lines if line]


class Records:
    """Records of one size, each after the mark `sync` if the device sends one."""

    eol = b""

    def __init__(self, size: int, sync: bytes) -> None:
        self._size = len(sync) + size
        self._sync = sync
        self.clear()

    def clear(self, torn: bool = False) -> None:
        self._fragment = b""

    def feed(self, data: bytes) -> list[bytes]:
        data = self._fragment + data
        size, sync = self._size, self._sync
        if not sync:
            # Only the length can show a stray byte, and then no record among these bytes is to be trusted.
            if len(data) % size:
                self._fragment = data if len(data) < size else bytes(len(data) % size + size)
                return []
            spoilt = len(self._fragment) > size
            self._fragment = b""
            return [] if spoilt else [data[at : at + size] for at in range(0, len(data), size)]
        records = []
        at = 0
        while (start := data.find(sync, at)) >= 0 and start + size <= len(data):
            end = start + size
            # The mark may also occur inside a record; a true one is followed by the next.
            if sync.startswith(data[end : end + len(sync)]):
                records.append(data[start:end])
                at = end
            else:
                at = start + 1
        self._fragment = data[max(at, len(data) - size + 1) :]
        return records
