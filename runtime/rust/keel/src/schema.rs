//! What a type is made of, as text that tells whether stored data is still of that type.

use std::any::{TypeId, type_name};
use std::collections::HashSet;
use std::fmt;

use crate::Data;

/// Names a type and the fields of each type in it, without their modules:
/// `(u32, Post); Post.author: u32; Post.title: String`.
pub struct Schema {
    text: String,
    /// The type whose [`Data::describe`] is running.
    current: String,
    seen: HashSet<TypeId>,
}

impl Schema {
    /// Describes `D`.
    pub fn of<D: Data>() -> Self {
        let mut schema = Self::named::<D>();
        schema.part::<D>();
        schema
    }

    /// Only names `T`.
    pub fn named<T>() -> Self {
        Self { text: short_name::<T>(), current: String::new(), seen: HashSet::new() }
    }

    /// Adds a type that the name of the current one shows, as `Vec<D>` shows `D`.
    pub fn part<D: Data>(&mut self) {
        if self.seen.insert(TypeId::of::<D>()) {
            let outer = std::mem::replace(&mut self.current, short_name::<D>());
            D::describe(self);
            self.current = outer;
        }
    }

    /// Adds a field of the current type.
    pub fn field<D: Data>(&mut self, name: &str) {
        self.text += &format!("; {}.{name}: {}", self.current, short_name::<D>());
        self.part::<D>();
    }

    /// Adds a variant of the current type, with the number that encodes it.
    pub fn variant(&mut self, name: &str, tag: u64) {
        self.text += &format!("; {}.{name} = {tag}", self.current);
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn short_name<T>() -> String {
    let is_in_path = |c: char| c.is_alphanumeric() || "_:{}".contains(c);
    let paths = type_name::<T>().split_inclusive(|c| !is_in_path(c));
    paths.filter_map(|path| path.rsplit("::").next()).collect()
}
