//! Packs a program's registers into few slots, so that a warp's state stays in the host's cache.

use super::program::{Action, Instruction};

/// Where an instruction finds a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// A parameter or a constant, which all warps share.
    Uniform(u32),
    /// One of the warp's own registers.
    Own(u32),
}

/// Renames the `registers` own registers of `code` by linear scan, and counts the slots used.
/// An instruction's new results never share a slot with its inputs.
pub fn assign(code: &mut [Instruction], registers: usize) -> usize {
    let ends = last_uses(code, registers);
    let mut by_end: Vec<_> = (0..registers).filter(|&reg| ends[reg].is_some()).collect();
    by_end.sort_by_key(|&reg| ends[reg]);
    let mut expiring = by_end.into_iter().peekable();

    let (mut slots, mut free, mut count) = (vec![None; registers], Vec::new(), 0);
    for (at, instruction) in code.iter_mut().enumerate() {
        let inputs = instruction.inputs.iter_mut().filter_map(|slot| match slot {
            Slot::Own(reg) => Some(reg),
            Slot::Uniform(_) => None,
        });
        for reg in inputs.chain(&mut instruction.outputs) {
            *reg = *slots[*reg as usize].get_or_insert_with(|| {
                free.pop().unwrap_or_else(|| {
                    count += 1;
                    count - 1
                })
            });
        }
        while let Some(reg) = expiring.next_if(|&reg| ends[reg] == Some(at)) {
            free.extend(slots[reg]);
        }
    }
    count as usize
}

/// The last instruction that needs each register. One that a loop reads from outside is needed
/// until that loop's end.
fn last_uses(code: &[Instruction], registers: usize) -> Vec<Option<usize>> {
    let (mut starts, mut ends) = (vec![None; registers], vec![None; registers]);
    let mut open_loops: Vec<(usize, usize)> = Vec::new();
    for (at, instruction) in code.iter().enumerate() {
        if let Action::Loop { end } = instruction.action {
            open_loops.push((at, end));
        }
        let inputs = instruction.inputs.iter().filter_map(|slot| match slot {
            Slot::Own(reg) => Some(reg),
            Slot::Uniform(_) => None,
        });
        for &reg in inputs.chain(&instruction.outputs) {
            let start = *starts[reg as usize].get_or_insert(at);
            let outermost = open_loops.iter().find(|&&(entry, _)| entry > start);
            ends[reg as usize] = Some(outermost.map_or(at, |&(_, end)| end));
        }
        open_loops.pop_if(|&mut (_, end)| end == at);
    }
    ends
}
