"""Which language is spoken, and where: plain functions on arrays."""
