"""`report.html`: one page about OUT that needs no network and runs no script."""
