"""The stages: each joins array functions to the engine, and declares its tables."""
