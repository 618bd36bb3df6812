"""What tests in several folders share, with each other and with the benchmarks."""
