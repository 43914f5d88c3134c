//! Kernweld's devices, memory, kernel cache and launches.
