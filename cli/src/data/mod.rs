//! Arrays from files, from the command line and from a random generator.

mod inline;
pub mod npy;
mod random;
mod safetensors;

use std::io;
use std::path::Path;

use kernweld::{Array, ArrayError, DType, Number, Scalar};

pub use random::Random;

/// Why a source gives no array.
#[derive(Debug, thiserror::Error)]
pub enum DataError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a valid {format} file: {cause}")]
    Malformed { format: &'static str, cause: String },
    #[error("the file is cut short or damaged: {0}")]
    Length(#[from] ArrayError),
    #[error("its elements are {0}, which Kernweld has no type for; save them as plain numbers")]
    ElementType(String),
    #[error("it has no tensor `{wanted}`; add `:KEY` to the path, with one of {known}")]
    NoSuchTensor { wanted: String, known: String },
    #[error(
        "expected {expected}, found `{found}`; a value is a number, a list such as [[1, 2], [3, 4]], \
         or the path of a .npy or .safetensors file"
    )]
    Syntax { expected: &'static str, found: String },
    #[error("its lists are not all alike in length and depth")]
    Ragged,
    #[error(
        "element {position} is {value}, which {dtype} cannot hold, and only floats are rounded; \
         change the data or the declared type"
    )]
    Inexact { position: usize, value: String, dtype: DType },
}

/// The array that `source` gives the input `name`, whose elements are declared as `dtype`.
pub fn read(name: &str, source: &str, dtype: DType) -> Result<Array, DataError> {
    let has_extension = |path: &str, wanted| {
        Path::new(path).extension().is_some_and(|found| found.eq_ignore_ascii_case(wanted))
    };
    let keyed = source.rsplit_once(':').filter(|(path, _)| has_extension(path, "safetensors"));
    let array = match keyed {
        Some((path, key)) => safetensors::read(path, key, false)?,
        None if has_extension(source, "safetensors") => safetensors::read(source, name, true)?,
        None if has_extension(source, "npy") => npy::read(source, dtype)?,
        None => {
            let (shape, numbers) = inline::parse(source)?;
            return converted(dtype, &shape, numbers.into_iter());
        }
    };
    if array.dtype() == dtype {
        return Ok(array);
    }
    converted(dtype, array.shape(), array.iter().map(Scalar::number))
}

/// Floats round to a float type. Any other conversion must keep the value.
fn converted(
    dtype: DType,
    shape: &[usize],
    numbers: impl Iterator<Item = Number>,
) -> Result<Array, DataError> {
    let mut bytes = Vec::new();
    for (position, number) in numbers.enumerate() {
        let element = Scalar::new(dtype, number);
        let fits = match (number, element.number()) {
            (Number::Int(given), Number::Int(held)) => given == held,
            (Number::Int(given), held) => given == held.to_f64() as i128,
            (given, _) if given.to_complex().im != 0.0 => dtype.is_complex(),
            (given, Number::Int(held)) => {
                given.to_f64().fract() == 0.0 && given.to_f64() as i128 == held
            }
            _ => true,
        };
        if !fits {
            let value = match number {
                Number::Int(int) => int.to_string(),
                Number::Float(float) => format!("{float:?}"),
                Number::Complex(complex) => complex.to_string(),
            };
            return Err(DataError::Inexact { position, value, dtype });
        }
        bytes.extend_from_slice(element.bytes());
    }
    Ok(Array::from_bytes(dtype, shape, bytes)?)
}
