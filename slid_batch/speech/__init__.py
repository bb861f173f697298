"""Where speech is: plain functions on arrays, shared by identification and diarization."""
