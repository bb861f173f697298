"""What leaves OUT for other tools."""
