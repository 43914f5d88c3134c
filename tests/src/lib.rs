//! Kernweld's conformance suite.
