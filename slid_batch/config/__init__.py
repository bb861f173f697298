"""Typed settings. The defaults live here; an unknown key or a bad value is refused by name."""
