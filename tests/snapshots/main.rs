//! The code that is emitted for each program in `cases`, so that a change to it shows in review.

#[cfg(feature = "amdgpu")]
mod amd;

use std::fs;
use std::path::Path;
use std::process::Command;

use kernweld::{Graph, Target};

fn program(path: &Path) -> Graph {
    kernweld::parse(&fs::read_to_string(path).unwrap()).unwrap()
}

/// Compares what `emit` gives for each case with `expected/NAME@CASE.snap`.
fn assert_snapshots(name: &str, emit: impl Fn(&Graph) -> kernweld::Result<String>) {
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path("expected");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    let _bound = settings.bind_to_scope();
    insta::glob!("cases/*.kw", |path| insta::assert_snapshot!(name, emit(&program(path)).unwrap()));
}

#[test]
fn ptx() {
    assert_snapshots("ptx", |graph| kernweld::emit(graph, Target::SM_90));
}

#[test]
#[ignore = "needs ptxas"]
fn ptx_assembles_without_spills() {
    let targets = [Target::SM_75, Target::SM_80, Target::SM_90, Target::SM_100, Target::SM_120];
    let folder = tempfile::tempdir().unwrap();
    insta::glob!("cases/*.kw", |path| {
        for target in targets {
            let ptx = kernweld::emit(&program(path), target).unwrap();
            fs::write(folder.path().join("case.ptx"), ptx).unwrap();
            let mut ptxas = Command::new(std::env::var_os("PTXAS").unwrap_or("ptxas".into()));
            ptxas.args(["case.ptx", "--warn-on-spills", "--warning-as-error"]);
            ptxas.arg(format!("--gpu-name={target}")).current_dir(&folder);
            let output = ptxas.output().expect("ptxas is on the PATH, or named by PTXAS");
            let messages = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "{} for {target}:\n{messages}", path.display());
        }
    });
}
