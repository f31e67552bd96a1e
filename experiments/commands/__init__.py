"""One module per command of `popt`, each with a `run(args)`. Only the one that is asked for is imported."""
