//! One tensor of a `.safetensors` file, read without the rest of it.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};

use kernweld::{Array, DType};
use safetensors::tensor::Metadata;

use super::DataError;

/// The tensor called `key`, or else with `or_only` the file's only one.
pub fn read(path: &str, key: &str, or_only: bool) -> Result<Array, DataError> {
    /// How many of the file's keys a message lists.
    const LISTED: usize = 20;

    let malformed = |cause: String| DataError::Malformed { format: ".safetensors", cause };
    let mut file = File::open(path)?;
    let mut length = [0; 8];
    file.read_exact(&mut length).map_err(|error| malformed(error.to_string()))?;
    let header = BufReader::new((&file).take(u64::from_le_bytes(length)));
    let metadata: Metadata =
        serde_json::from_reader(header).map_err(|error| malformed(error.to_string()))?;

    let keys = metadata.offset_keys();
    let key = if or_only && keys.len() == 1 { &keys[0] } else { key };
    let Some(tensor) = metadata.info(key) else {
        let known = format!("{:?}", &keys[..keys.len().min(LISTED)]);
        let more = if keys.len() > LISTED { " and more" } else { "" };
        return Err(DataError::NoSuchTensor { wanted: key.to_owned(), known: known + more });
    };
    // The format's names are Kernweld's, but for their case and underscores.
    let stored = tensor.dtype.to_string();
    let dtype: DType = stored
        .to_lowercase()
        .replace('_', "")
        .parse()
        .map_err(|_| DataError::ElementType(stored))?;

    let (start, end) = tensor.data_offsets;
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Current(start.try_into().unwrap_or(i64::MAX)))?;
    file.take(end.saturating_sub(start) as u64).read_to_end(&mut bytes)?;
    Ok(Array::from_bytes(dtype, &tensor.shape, bytes)?)
}
