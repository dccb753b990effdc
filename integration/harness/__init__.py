"""Drives a running lab from Python, for the end-to-end tests, the chaos run and the benchmarks."""
