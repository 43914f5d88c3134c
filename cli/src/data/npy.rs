//! NumPy's `.npy` files. `npyz` handles the header, and the elements move as bytes.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use kernweld::{Array, DType, Kind};
use npyz::{Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

use super::DataError;

/// NumPy's letter for the type, if NumPy has the type.
fn type_char(dtype: DType) -> Option<TypeChar> {
    match dtype.kind() {
        Kind::Bool => Some(TypeChar::Bool),
        Kind::Signed => Some(TypeChar::Int),
        Kind::Unsigned => Some(TypeChar::Uint),
        Kind::Float if dtype != DType::BF16 => Some(TypeChar::Float),
        Kind::Complex => Some(TypeChar::Complex),
        Kind::Float | Kind::Float8 => None,
    }
}

/// Extensions to NumPy save the types that it lacks as raw bytes, which are taken as `declared`.
pub fn read(path: &str, declared: DType) -> Result<Array, DataError> {
    let mut file = File::open(path)?;
    let header = NpyHeader::from_reader(&mut file)
        .map_err(|cause| DataError::Malformed { format: ".npy", cause: cause.to_string() })?;
    let unknown = || DataError::ElementType(header.dtype().descr());
    let npyz::DType::Plain(stored) = header.dtype() else { return Err(unknown()) };
    let is_stored = |&dtype: &DType| {
        let letter = type_char(dtype).or((dtype == declared).then_some(TypeChar::RawData));
        letter == Some(stored.type_char()) && stored.num_bytes() == Some(dtype.bytes())
    };
    let dtype = DType::ALL.iter().copied().find(is_stored).ok_or_else(unknown)?;

    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    if stored.endianness() == Endianness::Big {
        bytes.chunks_exact_mut(dtype.real().bytes()).for_each(<[u8]>::reverse);
    }
    let shape: Vec<_> = header.shape().iter().map(|&extent| extent as usize).collect();
    let array = Array::from_bytes(dtype, &shape, bytes)?;
    if header.order() == Order::C {
        return Ok(array);
    }
    Ok(Array::from_fn(dtype, &shape, |mut position| {
        let mut offset = 0;
        for (extent, &stride) in shape.iter().zip(header.strides()).rev() {
            offset += position % extent * stride as usize;
            position /= extent;
        }
        array.get(offset)
    }))
}

/// The types that NumPy lacks are widened to `f32`, which holds them exactly.
pub fn write(path: &Path, array: &Array) -> io::Result<()> {
    let Some(letter) = type_char(array.dtype()) else {
        return write(path, &array.cast(DType::F32));
    };
    let size = array.dtype().bytes();
    let order = if size == 1 { Endianness::Irrelevant } else { Endianness::Little };
    let stored = format!("{order}{letter}{size}").parse().map_err(io::Error::other)?;
    let shape: Vec<_> = array.shape().iter().map(|&extent| extent as u64).collect();
    let header = WriteOptions::new_header_only().dtype(npyz::DType::Plain(stored)).shape(&shape);
    header.writer(File::create(path)?).write_header_only()?.write_all(array.bytes())
}
