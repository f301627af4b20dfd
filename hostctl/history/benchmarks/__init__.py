"""Benchmark results, as the record keeps them and as tables."""
