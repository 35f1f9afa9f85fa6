//! With a store, arrangements outgrow the allowance. This needs a process of its own for its runtime.

use std::cell::Cell;
use std::rc::Rc;

use differential_dataflow::input::Input;
use keel::{Runtime, RuntimeOptions};
use keel_differential::prelude::*;

const ALLOWANCE: usize = 256 << 10;
const ROUNDS: u64 = 200;
const ROUND: u64 = 1000;

fn scatter(index: u64) -> u64 {
    index.wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

#[test]
fn a_join_reads_an_arrangement_that_is_in_files() {
    let store = tempfile::tempdir().unwrap();
    let options = RuntimeOptions {
        workers: 1,
        allowance: Some(ALLOWANCE),
        store: Some(store.path().into()),
        ..Default::default()
    };
    assert!(keel_differential::set_runtime(Runtime::open(&options).unwrap()).is_ok());

    timely::execute_directly(|worker| {
        let matches = Rc::new(Cell::new(0));
        let (mut table, mut keys, reader, probe) = worker.dataflow::<u64, _, _>(|scope| {
            let (table_input, table) = scope.new_collection::<(u64, u64), isize>();
            let (keys_input, keys) = scope.new_collection::<(u64, u64), isize>();
            let (table, matches) = (table.arrange_by_key_in_keel(), Rc::clone(&matches));
            let reader = table.reader();
            let (probe, _) = (keys.arrange_by_key_in_keel().join_core(table, |_, &a, &b| [a == b]))
                .inspect(move |&(right, _, diff)| {
                    assert!(right);
                    matches.set(matches.get() + diff);
                })
                .probe();
            (table_input, keys_input, reader, probe)
        });
        let row = |index| (scatter(index), scatter(!index));
        for round in 1..=ROUNDS {
            ((round - 1) * ROUND..round * ROUND).for_each(|index| table.insert(row(index)));
            (0..10).for_each(|key| keys.insert(row(scatter(round + key) % (round * ROUND))));
            for input in [&mut table, &mut keys] {
                input.advance_to(round);
                input.flush();
            }
            worker.step_while(|| probe.less_than(&round));
        }
        assert_eq!(matches.get(), 10 * ROUNDS as isize);

        reader.settle(None).unwrap();
        assert!(reader.stats().unwrap().file_bytes > 8 * ALLOWANCE as u64);
        assert!(reader.usage().unwrap().batches.capacity < 2 * ALLOWANCE);
        assert!(keel_differential::runtime().allowance().unwrap().peak_charge <= ALLOWANCE);
        assert_eq!(reader.get(&row(3).0).unwrap(), [(row(3).1, 1)]);
    });
}
