//! Builds the C library around this crate and links it statically. With `KEEL_INSTALLED=1`, or when
//! the crate has been copied out of its repository, it links the one that pkg-config finds.

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    println!("cargo:rerun-if-env-changed=KEEL_INSTALLED");
    let root = Path::new(&env::var_os("CARGO_MANIFEST_DIR").unwrap()).join("../../..");
    let installed = env::var_os("KEEL_INSTALLED").is_some_and(|value| value == "1");
    let includes = if installed || !root.join("runtime/include/keel/keel.h").exists() {
        find_installed()
    } else {
        build(&root.canonicalize().unwrap())
    };
    println!("cargo:rustc-env=KEEL_INCLUDE_PATH={}", env::join_paths(includes).unwrap().display());
}

/// Returns the directories of the headers, as does [`build`].
fn find_installed() -> Vec<PathBuf> {
    match pkg_config::Config::new().atleast_version(env!("CARGO_PKG_VERSION")).probe("keel") {
        Ok(library) => library.include_paths,
        Err(error) => panic!("no installed Keel was found: {error}"),
    }
}

fn build(root: &Path) -> Vec<PathBuf> {
    // runtime/ also holds this crate's output, so it is watched entry by entry.
    let runtime = fs::read_dir(root.join("runtime")).unwrap().map(|entry| entry.unwrap().path());
    let others = ["alloc", "spine", "CMakeLists.txt"].map(|name| root.join(name));
    for path in runtime.filter(|path| !path.ends_with("rust")).chain(others) {
        println!("cargo:rerun-if-changed={}", path.display());
    }

    let optimised = env::var_os("OPT_LEVEL").is_some_and(|level| level != "0");
    let output = cmake::Config::new(root)
        .profile(if optimised { "Release" } else { "Debug" })
        .define("KEEL_DEVELOPER", "OFF")
        .build_target("keel_static")
        .build()
        .join("build");
    println!("cargo:rustc-link-search=native={}", output.join("lib").display());
    println!("cargo:rustc-link-lib=static=keel");

    let package = fs::read_to_string(output.join("keel.pc")).unwrap();
    let flags = package.lines().find_map(|line| line.strip_prefix("Libs.private:")).unwrap();
    for flag in flags.split_whitespace() {
        if let Some(library) = flag.strip_prefix("-l") {
            println!("cargo:rustc-link-lib={library}");
        } else if let Some(directory) = flag.strip_prefix("-L") {
            println!("cargo:rustc-link-search=native={directory}");
        }
    }
    ["alloc", "spine", "runtime"].map(|room| root.join(room).join("include")).into()
}
