//! `kernweld devices`.

use std::fmt::Write;

use clap::Args;
use kernweld::{Device, Target};

use crate::{Result, text};

/// List the devices that were found, why others were not, and the targets
#[derive(Args)]
pub struct Devices {}

impl Devices {
    pub fn run(self, report: &mut String) -> Result<()> {
        let mut note = "; `auto` picks this one";
        for device in Device::all() {
            match device {
                Ok(device) => {
                    let memory = device
                        .memory_bytes()
                        .map(|bytes| format!(" with {}", text::bytes(bytes as u64)));
                    writeln!(
                        report,
                        "found {device}{}{}",
                        memory.unwrap_or_default(),
                        std::mem::take(&mut note)
                    )?;
                }
                Err(why) => writeln!(report, "not found: {why}")?,
            }
        }
        let targets: Vec<_> = Target::ALL.iter().map(Target::to_string).collect();
        Ok(writeln!(report, "targets: {}", targets.join(", "))?)
    }
}
