"""Imported by the process that forks local workers, and by no other.

A terminal sends Ctrl-C to every process of a job. Workers leave it to the client to stop them.
"""

import signal

signal.signal(signal.SIGINT, signal.SIG_IGN)
