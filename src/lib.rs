//! A JIT compiler that fuses tensor programs into GPU kernels.
