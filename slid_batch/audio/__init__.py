"""From bytes to 16 kHz samples, and the stretches of them that are measured."""
