"""A child process that a test watches."""

import os
import re
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

# How many seconds anything may take before a test gives up on it.
PATIENCE = 30
# A shell's background job ignores SIGINT, and its children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def last_descendant(pid):
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"PPid:\t{pid}\n" in status.read_text():
                return last_descendant(int(status.parent.name))
    return pid


class Process:
    """A child process with its output."""

    # A wrapper such as compute-sanitizer dies of a signal, and does not pass it on.
    is_wrapped = False
    # A test replaces this to restrict the child.
    start = subprocess.Popen

    def __init__(self, command, environment):
        self._output = tempfile.NamedTemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._writer = open(self._output.name, "a")  # noqa: SIM115
        self.popen = Process.start(command, env=environment, stdout=self._writer, stderr=subprocess.STDOUT)

    @property
    def log(self):
        self._output.seek(0)
        return self._output.read()

    @property
    def status(self):
        return self.popen.poll()

    def stop(self, signal_number=signal.SIGINT):
        if self.is_wrapped and self.status is None:
            os.kill(last_descendant(self.popen.pid), signal_number)
        else:
            self.popen.send_signal(signal_number)
        return self.popen.wait(PATIENCE)

    @contextmanager
    def paused(self):
        """Freezes the process for a third of a second at most.

        It may hold a lock that Fast DDS shares with us, and a publish then blocks, with the GIL, until it goes on.
        After a second Fast DDS would take its port for dead, and drop the best-effort messages in it.
        """
        self.popen.send_signal(signal.SIGSTOP)
        waker = ["bash", "-c", 'read -t 0.3; kill -CONT "$0"', str(self.popen.pid)]
        with subprocess.Popen(waker, stdin=subprocess.PIPE):
            yield

    def totals(self):
        """Stops the node, and returns the counts that it logs."""
        assert self.stop() == 0, self.log
        return {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", self.log.split("stopped:")[1])}

    def memory_mb(self):
        """Resident memory, without the middleware's shared segments."""
        fields = dict(re.findall(r"(Rss\w+):\s+(\d+)", Path(f"/proc/{self.popen.pid}/status").read_text()))
        return (int(fields["RssAnon"]) + int(fields["RssFile"])) / 1000

    def page_faults(self):
        """The minor ones, of all its threads."""
        return int(Path(f"/proc/{self.popen.pid}/stat").read_text().rpartition(")")[2].split()[7])

    def cpu_seconds(self):
        threads = Path(f"/proc/{self.popen.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9
