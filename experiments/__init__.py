"""Everything that a user runs: the command line, presets, runs on disk, reports and benchmarks."""
