//! Runs Kernweld kernels and evaluates Kernweld graphs on the CPU.
