//! Tests that share the process's default runtime.

mod against_stock;
mod outside;
mod trace;
mod triangles;
