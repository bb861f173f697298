"""The `slid` command. Each subcommand is one call of the function of its name in `slid_batch`."""
