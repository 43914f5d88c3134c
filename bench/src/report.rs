//! Prints results, and keeps one case's failure from stopping the rest.

use std::panic::{self, AssertUnwindSafe};
use std::process::{self, Command, ExitCode};

use anyhow::{Result, anyhow};
use kernweld::Device;
use serde_json::{Value, json};

/// Prints an object as a line, with its figures rounded.
pub fn print(mut line: Value) {
    line["peer"] = "kernweld".into();
    for field in line.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
        if let Some(figure) = field.as_f64().filter(|_| field.is_f64()) {
            *field = ((figure * 1e3).round() / 1e3).into();
        }
    }
    println!("{line}");
}

/// Runs `work`, and takes a panic as an error.
pub fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(anyhow!("it panicked; the message is on standard error")))
}

/// The cases of one run.
pub struct Report {
    device: Option<Device>,
    /// How many cases an earlier process has reported.
    resume: usize,
    cases: usize,
    failed: bool,
}

impl Report {
    pub fn new(resume: usize) -> Self {
        Self { device: None, resume, cases: 0, failed: false }
    }

    /// Names the device that a failing case may have broken.
    pub fn watch(&mut self, device: &Device) {
        self.device = Some(device.clone());
    }

    /// Whether this process reports every case.
    pub fn is_whole(&self) -> bool {
        self.resume == 0
    }

    /// Prints the fields of `label` with those that `measure` gives, or with its error.
    pub fn case(&mut self, mut label: Value, measure: impl FnOnce() -> Result<Value>) {
        self.cases += 1;
        if self.cases <= self.resume {
            return;
        }
        let outcome = contain(measure);
        let failed = outcome.is_err();
        let figures = outcome.unwrap_or_else(|error| json!({ "error": format!("{error:#}") }));
        if let (Some(label), Value::Object(figures)) = (label.as_object_mut(), figures) {
            label.extend(figures);
        }
        print(label);
        self.failed |= failed;
        if failed && self.device.as_ref().is_some_and(|device| device.trim().is_err()) {
            self.hand_over();
        }
    }

    /// A kernel's fault ends its process's use of the GPU, so a new process does the other cases.
    fn hand_over(&self) -> ! {
        let rest = std::env::current_exe().and_then(|program| {
            let resume = format!("--resume={}", self.cases);
            Command::new(program).args(std::env::args_os().skip(1)).arg(resume).status()
        });
        if let Err(error) = rest {
            eprintln!("cannot start a process for the other cases: {error}");
        }
        process::exit(1)
    }

    pub fn status(&self) -> ExitCode {
        if self.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}
