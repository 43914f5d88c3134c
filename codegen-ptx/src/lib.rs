//! Prints Kernweld kernels as PTX.
