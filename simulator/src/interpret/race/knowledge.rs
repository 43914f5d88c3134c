//! A vector clock as a persistent trie.
//!
//! Clocks that descend from one another share most of their nodes, and a join skips what is
//! shared. A chain of `n` blocks that each acquire the last one's release thus costs `n log n`.

use std::rc::Rc;

/// Some threads of a block.
#[derive(Clone, Copy)]
pub enum Party {
    Block,
    /// The warp that starts at this thread.
    Warp(u16),
    Thread(u16),
}

/// For each party, the time up to which its accesses are known.
#[derive(Clone, Default)]
pub struct Knowledge(Option<Rc<Node>>);

enum Node {
    Leaf { key: u64, time: u32 },
    Branch([Knowledge; 4]),
}

/// A distinct key for each party, whose leading digits are evenly spread.
fn key(block: u32, party: Party) -> u64 {
    let party = match party {
        Party::Block => 0,
        Party::Warp(thread) => 1 << 16 | u64::from(thread),
        Party::Thread(thread) => 2 << 16 | u64::from(thread),
    };
    (party << 32 | u64::from(block)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn digit(key: u64, depth: u32) -> usize {
    (key << (2 * depth) >> 62) as usize
}

impl Knowledge {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn knows(&self, block: u32, party: Party, time: u32) -> bool {
        let (wanted, mut at, mut depth) = (key(block, party), self, 0);
        loop {
            match at.0.as_deref() {
                None => return false,
                Some(&Node::Leaf { key, time: known }) => return key == wanted && known >= time,
                Some(Node::Branch(children)) => at = &children[digit(wanted, depth)],
            }
            depth += 1;
        }
    }

    pub fn learn(&mut self, block: u32, party: Party, time: u32) {
        self.join(&Self(Some(Rc::new(Node::Leaf { key: key(block, party), time }))));
    }

    pub fn join(&mut self, other: &Self) {
        *self = self.union(other, 0);
    }

    /// Gives one of the operands itself where it can, to keep the sharing.
    fn union(&self, other: &Self, depth: u32) -> Self {
        match (self.0.as_deref(), other.0.as_deref()) {
            (None, _) => return other.clone(),
            (_, None) => return self.clone(),
            _ if self.is(other) => return self.clone(),
            (Some(Node::Leaf { key, time }), Some(Node::Leaf { key: theirs, time: later }))
                if key == theirs =>
            {
                return if later >= time { other.clone() } else { self.clone() };
            }
            _ => {}
        }
        let (ours, theirs) = (self.children(depth), other.children(depth));
        let joined = [0, 1, 2, 3].map(|digit| ours[digit].union(&theirs[digit], depth + 1));
        let is_joined = |children: &[Self; 4]| children.iter().zip(&joined).all(|(a, b)| a.is(b));
        if is_joined(&theirs) {
            other.clone()
        } else if is_joined(&ours) {
            self.clone()
        } else {
            Self(Some(Rc::new(Node::Branch(joined))))
        }
    }

    fn children(&self, depth: u32) -> [Self; 4] {
        let mut children = <[Self; 4]>::default();
        match self.0.as_deref() {
            None => {}
            Some(&Node::Leaf { key, .. }) => children[digit(key, depth)] = self.clone(),
            Some(Node::Branch(own)) => children.clone_from(own),
        }
        children
    }

    fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }
}
