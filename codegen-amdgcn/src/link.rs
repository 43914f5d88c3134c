//! Links an object file into the shared object that HIP loads.

use std::ffi::{CStr, CString, c_char};
use std::path::Path;
use std::sync::{PoisonError, RwLock};
use std::{fs, io};

use crate::Error;

/// lld keeps its state in globals, and resets the options that LLVM's passes read. So threads
/// compile side by side under this lock, and link alone.
pub static LLVM_GLOBALS: RwLock<()> = RwLock::new(());

unsafe extern "C" {
    fn kernweld_link(
        object: *const c_char,
        linked: *const c_char,
        log: *mut c_char,
        capacity: usize,
    ) -> bool;
}

pub fn link(object: &[u8]) -> Result<Vec<u8>, Error> {
    let folder = tempfile::tempdir()?;
    let [input, output] = ["kernels.o", "kernels.hsaco"].map(|name| folder.path().join(name));
    fs::write(&input, object)?;
    let (from, to, mut log) = (c_path(&input)?, c_path(&output)?, [0; 1024]);
    let alone = LLVM_GLOBALS.write().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: Both paths are C strings, `log` has the stated capacity, and no other thread is in
    // lld or LLVM's passes.
    let linked = unsafe { kernweld_link(from.as_ptr(), to.as_ptr(), log.as_mut_ptr(), log.len()) };
    drop(alone);
    if !linked {
        // SAFETY: The call has ended the text in `log` with a zero.
        let messages = unsafe { CStr::from_ptr(log.as_ptr()) };
        return Err(Error::Llvm(messages.to_string_lossy().into_owned()));
    }
    Ok(fs::read(output)?)
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_encoded_bytes())?)
}
