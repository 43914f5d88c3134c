//! The name of a binary.

use std::hash::{Hash, Hasher};

use kernweld_ir::Kernel;

use crate::driver::Card;

/// A hash of everything that decides a binary's bytes. Options need no place in it, because they
/// have already shaped the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub [u8; 32]);

impl Key {
    pub fn new(kernel: &Kernel, card: &Card) -> Self {
        let mut transcript = Transcript::default();
        (env!("KERNWELD_FINGERPRINT"), &card.toolchain, card.target, kernel).hash(&mut transcript);
        Self(blake3::hash(&transcript.0).into())
    }
}

/// The bytes that a value hashes as, gathered because BLAKE3 is slow on a few at a time.
#[derive(Default)]
struct Transcript(Vec<u8>);

impl Hasher for Transcript {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("only the transcript is used")
    }
}
