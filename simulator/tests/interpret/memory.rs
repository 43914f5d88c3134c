use kernweld_simulator::{Fill, Memory, MemoryError};

#[test]
fn bytes_round_trip_at_any_offset() {
    let memory = Memory::new();
    let start = memory.allocate(23, Fill::Zeroed).unwrap();
    assert_eq!(start % 256, 0);
    let written: Vec<u8> = (1..=18).collect();
    memory.write(start + 3, &written).unwrap();
    let mut read = [9; 22];
    memory.read(start + 1, &mut read).unwrap();
    assert_eq!(read[..], [&[0, 0], &written[..], &[0, 0]].concat());
}

#[test]
fn refuses_what_lies_outside_an_allocation() {
    let memory = Memory::new();
    let [_, start, _] = [(); 3].map(|()| memory.allocate(8, Fill::Zeroed).unwrap());
    let outside = |offset| Err(MemoryError::OutOfBounds { offset, bytes: 4, size: 8 });
    assert_eq!(memory.write(start + 5, &[0; 4]), outside(5));
    assert_eq!(memory.read(start - 4, &mut [0; 4]), outside(-4));
    assert_eq!(memory.free(start + 1), Err(MemoryError::Unallocated { address: start + 1 }));
    memory.free(start).unwrap();
    assert_ne!(memory.allocate(8, Fill::Zeroed).unwrap(), start);
    assert_eq!(memory.write(start, &[0]), Err(MemoryError::Unallocated { address: start }));
}

#[test]
fn empty_allocations_work_and_huge_ones_are_refused() {
    let memory = Memory::new();
    let empty = memory.allocate(0, Fill::Unwritten).unwrap();
    assert_eq!(memory.write(empty, &[]), Ok(()));
    let bytes = usize::MAX;
    assert_eq!(memory.allocate(bytes, Fill::Zeroed), Err(MemoryError::Exhausted { bytes }));
}
