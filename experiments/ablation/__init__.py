"""Studies: variants trained over several seeds, compared on the same layouts, and reported."""
