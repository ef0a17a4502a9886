"""A payment host: the service, logrotate as logrotate.conf sets it up, cron and the auditors."""

import gzip
import random
import subprocess


class Host:
    def __init__(self, folder):
        self.log, self.spool, self.state = (folder / name for name in ("payments.log", "spool", "state"))
        self.log.touch()
        self.serials = iter(random.Random(3).sample(range(10**6, 10**7), 1000))
        self.unshipped = b""

    def append(self, data):
        with self.log.open("ab") as log:
            log.write(data)
        self.unshipped += data

    def write(self, count):
        self.append("".join(f"{next(self.serials)} charged 12,50 €\n" for _ in range(count)).encode())

    def rotate(self):
        for age in range(13, 1, -1):
            if self._rotated(f"{age}.gz").exists():
                self._rotated(f"{age}.gz").rename(self._rotated(f"{age + 1}.gz"))
        if self._rotated("1").exists():
            self._rotated("2.gz").write_bytes(gzip.compress(self._rotated("1").read_bytes()))
        self.log.replace(self._rotated("1"))
        self.log.touch()

    def ship_and_check(self):
        logs = self._logs()
        command = ["python3", "/app/ship.py", self.log, self.spool, self.state]
        self.spool.write_bytes(earlier := b"1 not yet collected\n")
        run = subprocess.run(command, capture_output=True, timeout=30)
        assert run.returncode == 0, run.stderr.decode()
        finished, newline, self.unshipped = self.unshipped.rpartition(b"\n")
        assert self.spool.read_bytes() == earlier + finished + newline, (
            "the spool should gain each new record"
        )
        assert self._logs() == logs, "a log was changed"

    def _rotated(self, suffix):
        return self.log.with_name(f"payments.log.{suffix}")

    def _logs(self):
        return {path: path.read_bytes() for path in self.log.parent.glob("payments.log*")}
