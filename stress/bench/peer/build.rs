//! Compiles the harness that Keel's own program uses.

fn main() {
    let sources = [
        "command",
        "digest",
        "input",
        "live",
        "live_input",
        "rows",
        "session",
        "system",
        "window",
    ];
    cc::Build::new()
        .files(sources.map(|name| format!("../harness/{name}.c")))
        .opt_level(2)
        .compile("harness");
    println!("cargo::rerun-if-changed=../harness");
}
