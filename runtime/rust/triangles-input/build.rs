//! Compiles the support code of the C examples.

fn main() {
    let support = "../../../docs/examples/support";
    println!("cargo:rerun-if-changed={support}");
    cc::Build::new()
        .files(["console", "decimal", "reader", "stream"].map(|name| format!("{support}/{name}.c")))
        .define("_GNU_SOURCE", None)
        .compile("triangles_input");
}
