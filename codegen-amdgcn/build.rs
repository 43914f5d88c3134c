//! Builds the bridge to LLVM's linker, which has no C interface.

fn main() {
    println!("cargo::rerun-if-changed=src/link.cpp");
    #[cfg(feature = "llvm")]
    {
        let config = std::env::var("DEP_LLVM_22_CONFIG_PATH").expect("llvm-sys has found LLVM");
        let ask = |question| {
            let answer = std::process::Command::new(&config).arg(question).output();
            String::from_utf8(answer.expect("llvm-config runs").stdout)
                .expect("it answers in UTF-8")
        };
        let mut build = cc::Build::new();
        build.cpp(true).warnings(false).flags(ask("--cxxflags").split_whitespace());
        build.file("src/link.cpp").compile("kernweld_link");
        println!("cargo::rustc-link-search=native={}", ask("--libdir").trim());
        for library in ["static:-bundle=lldELF", "static:-bundle=lldCommon", "z", "zstd", "stdc++"]
        {
            println!("cargo::rustc-link-lib={library}");
        }
    }
}
