"""Who spoke when: plain functions on arrays."""
