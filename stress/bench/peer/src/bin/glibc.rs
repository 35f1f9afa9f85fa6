//! The peer on the system's allocator.

fn main() -> std::process::ExitCode {
    keel_bench_peer::main()
}
