//! The smallest host: one arrangement in Keel, read from outside its dataflow.

use differential_dataflow::input::Input;
use keel_differential::prelude::*;

fn main() -> keel_differential::keel::Result<()> {
    let reader = timely::execute_directly(|worker| {
        let (mut input, reader) = worker.dataflow::<u64, _, _>(|scope| {
            let (input, ages) = scope.new_collection::<(String, u32), isize>();
            (input, ages.arrange_by_key_in_keel().reader())
        });
        input.insert(("ada".to_string(), 36));
        reader
    });
    println!("{:?}", reader.get(&"ada".to_string())?);
    Ok(())
}
