"""Makes engines that twingym did not write, such as a user's environment, into benchmarks."""
