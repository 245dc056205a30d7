"""Made-up scores, sweeps and clocks for the tests. The benchmarks use them too, and never the other way round."""
