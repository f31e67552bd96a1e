"""The `popt` command: a parser, and one module per command with a `run(args)`, imported only when asked for."""
