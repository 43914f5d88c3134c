//! Kernweld's graph builder, language parser and composite ops.
