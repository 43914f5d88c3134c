//! Loaded kernels by the hash of their content: from memory, else from disk, else compiled.

mod disk;
mod key;

use std::sync::Arc;

pub use disk::{Cache, Usage};
use kernweld_ir::Kernel;
pub(crate) use key::Key;
use parking_lot::Mutex;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::Result;
use crate::context::{Context, Owned};
use crate::driver::{Handle, Object};

/// How many modules stay loaded for executables yet to be compiled.
const MAX_MODULES: usize = 4096;

/// A kernel that is loaded on a device.
pub struct Module {
    _module: Owned,
    function: Handle,
}

impl Module {
    pub fn function(&self) -> Handle {
        self.function
    }
}

/// The modules of one device.
pub struct Modules {
    context: Arc<Context>,
    disk: Option<Cache>,
    loaded: Mutex<FxHashMap<Key, Arc<Slot>>>,
}

/// Locked while its module is built, so that threads which want one kernel compile it once.
type Slot = Mutex<Option<Arc<Module>>>;

impl Modules {
    pub fn new(context: Arc<Context>, disk: Option<Cache>) -> Self {
        let disk = disk.filter(|_| context.driver.card().toolchain.is_some());
        Self { context, disk, loaded: Mutex::default() }
    }

    pub fn disk(&self) -> Option<&Cache> {
        self.disk.as_ref()
    }

    /// A module for each kernel. They are built in parallel.
    pub fn load_all(&self, kernels: &[Kernel]) -> Result<Vec<Arc<Module>>> {
        kernels.par_iter().map(|kernel| self.load(kernel)).collect()
    }

    fn load(&self, kernel: &Kernel) -> Result<Arc<Module>> {
        let key = Key::new(kernel, self.context.driver.card());
        let slot = self.slot(key);
        let mut slot = slot.lock();
        if let Some(module) = &*slot {
            return Ok(module.clone());
        }
        Ok(slot.insert(Arc::new(self.build(key, kernel)?)).clone())
    }

    fn slot(&self, key: Key) -> Arc<Slot> {
        let mut loaded = self.loaded.lock();
        if loaded.len() >= MAX_MODULES {
            // Executables keep the modules that they use, and the disk has the others.
            loaded.clear();
        }
        loaded.entry(key).or_default().clone()
    }

    fn build(&self, key: Key, kernel: &Kernel) -> Result<Module> {
        let driver = &self.context.driver;
        // SAFETY: A binary is fresh from the compiler, or has the checksum of one that was. The
        // module is new.
        let load = |binary: &[u8]| unsafe {
            let (module, function) = driver.load(kernel, binary)?;
            Ok(Module { _module: Owned::adopt(&self.context, Object::Module, module), function })
        };
        let stored = self.disk.as_ref().and_then(|disk| disk.read(key));
        if let Some(Ok(module)) = stored.as_deref().map(load) {
            return Ok(module);
        }
        kernel.verify(&driver.card().target)?;
        let binary = driver.compile(kernel)?;
        if let Some(disk) = &self.disk {
            // A full or read-only disk costs only a later compile.
            let _ = disk.write(key, &binary);
        }
        load(&binary)
    }
}
