"""What the tests, the benchmarks and the demo share: real processes, started and ended."""
