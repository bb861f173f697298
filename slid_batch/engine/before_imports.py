"""The first import of the process that forks local workers. No other process imports it."""

import gc
import signal

# A terminal sends Ctrl-C to every process of a job. Workers leave it to the client to stop them.
signal.signal(signal.SIGINT, signal.SIG_IGN)
# Imports make little garbage, and looking for it takes a fifth of their time.
gc.disable()
