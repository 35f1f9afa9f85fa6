//! Compiles the support code of the C examples.

fn main() {
    let support = "../../../docs/examples/support";
    println!("cargo:rerun-if-changed={support}");
    let names = ["console", "decimal", "fields", "header", "reader", "stream"];
    cc::Build::new()
        .files(names.map(|name| format!("{support}/{name}.c")))
        .define("_GNU_SOURCE", None)
        .compile("triangles_input");
}
