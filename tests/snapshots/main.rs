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

#[test]
fn ptx() {
    insta::with_settings!({ snapshot_path => "expected", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::glob!("cases/*.kw", |path| {
            insta::assert_snapshot!(kernweld::emit(&program(path), Target::SM_90).unwrap());
        });
    });
}

#[test]
#[ignore = "needs ptxas"]
fn ptx_assembles_without_spills() {
    let ptxas = std::env::var_os("PTXAS").unwrap_or("ptxas".into());
    let folder = tempfile::tempdir().unwrap();
    insta::glob!("cases/*.kw", |path| {
        for target in [Target::SM_75, Target::SM_80, Target::SM_90, Target::SM_100, Target::SM_120]
        {
            fs::write(
                folder.path().join("case.ptx"),
                kernweld::emit(&program(path), target).unwrap(),
            )
            .unwrap();
            let arguments = [
                "case.ptx",
                "--warn-on-spills",
                "--warning-as-error",
                "--gpu-name",
                &target.to_string(),
            ];
            let output = Command::new(&ptxas)
                .current_dir(&folder)
                .args(arguments)
                .output()
                .expect("ptxas runs");
            let messages = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "{} for {target}:\n{messages}", path.display());
        }
    });
}
