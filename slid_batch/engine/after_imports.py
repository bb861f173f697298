"""The last import of the process that forks local workers. No other process imports it."""

import gc

# A worker's collector would otherwise walk, and so copy, all the memory that it shares.
gc.freeze()
gc.enable()
