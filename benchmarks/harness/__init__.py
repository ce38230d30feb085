"""The parts of `benchmarks.epochs`: what is timed, the processes that time it, and the report."""
