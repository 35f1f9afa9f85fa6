//! The declarations are exactly what the headers give.

use std::{env, fs, path::Path};

fn declarations_from_headers() -> String {
    let includes = env::split_paths(env!("KEEL_INCLUDE_PATH"));
    bindgen::builder()
        .header_contents("all.h", "#include <keel/keel.h>\n#include <keel/arrow.h>")
        .clang_args(includes.map(|directory| format!("-I{}", directory.display())))
        .allowlist_item("keel_.*|KEEL_.*")
        .rust_target(env!("CARGO_PKG_RUST_VERSION").parse().unwrap())
        .rust_edition(bindgen::RustEdition::Edition2024)
        .disable_header_comment()
        .raw_line("// @generated from the headers by tests/headers.rs.")
        .ctypes_prefix("core::ffi")
        .derive_default(true)
        .generate_comments(false)
        .layout_tests(false)
        .merge_extern_blocks(true)
        .prepend_enum_name(false)
        .generate()
        .expect("the headers parse")
        .to_string()
}

#[test]
fn declarations_match_the_headers() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/bindings.rs");
    let expected = declarations_from_headers();
    if env::var_os("KEEL_UPDATE_BINDINGS").is_some() {
        fs::write(&path, &expected).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == expected,
        "the headers have changed: run `KEEL_UPDATE_BINDINGS=1 cargo test -p keel-sys`"
    );
}
