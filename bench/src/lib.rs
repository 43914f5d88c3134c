//! Kernweld's benchmarks.
