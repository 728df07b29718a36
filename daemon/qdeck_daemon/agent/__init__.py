"""One process per node: launches jobs, watches their limits and reports their ends."""
