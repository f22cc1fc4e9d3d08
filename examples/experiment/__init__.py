"""What does sharing do for a language model? `docs/benchmarks.md` has the method and the results."""
