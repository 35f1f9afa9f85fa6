//! A dataflow reads batches that are partly merged. This needs a process of its own for its runtime,
//! which has no workers, so that small rounds take a large merge through its stages a step at a time.

use std::cell::Cell;
use std::rc::Rc;

use differential_dataflow::input::Input;
use keel::{Runtime, RuntimeOptions};
use keel_differential::prelude::*;

const LARGE_ROUNDS: u64 = 8;
const LARGE_ROUND: u64 = 40_000;
const ROWS: u64 = LARGE_ROUNDS * LARGE_ROUND;
const SMALL_ROUNDS: u64 = 60;
const KEYS_PER_ROUND: u64 = 50;

fn scatter(index: u64) -> u64 {
    index.wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

fn row(index: u64) -> (u64, u64) {
    (scatter(index), scatter(!index))
}

#[test]
fn a_join_is_right_between_the_stages_of_a_merge() {
    let runtime = Runtime::open(&RuntimeOptions { workers: 0, ..Default::default() }).unwrap();
    assert!(keel_differential::set_runtime(runtime).is_ok());

    timely::execute_directly(|worker| {
        let matches = Rc::new(Cell::new(0));
        let (mut table, mut keys, reader, probe) = worker.dataflow::<u64, _, _>(|scope| {
            let (table_input, table) = scope.new_collection::<(u64, u64), isize>();
            let (keys_input, keys) = scope.new_collection::<(u64, u64), isize>();
            let (table, matches) = (table.arrange_by_key_in_keel(), Rc::clone(&matches));
            let reader = table.reader();
            let (probe, _) = (keys.arrange_by_key_in_keel().join_core(table, |_, &a, &b| [a == b]))
                .inspect(move |&(right, _, diff)| {
                    matches.set(matches.get() + diff * right as isize)
                })
                .probe();
            (table_input, keys_input, reader, probe)
        });
        let mut rounds_between_stages = 0;
        for round in 0..LARGE_ROUNDS + SMALL_ROUNDS {
            let before = matches.replace(0);
            assert_eq!(before, if round > LARGE_ROUNDS { KEYS_PER_ROUND as isize } else { 0 });
            if round < LARGE_ROUNDS {
                (0..LARGE_ROUND).for_each(|at| table.insert(row(round * LARGE_ROUND + at)));
            } else {
                table.insert(row(ROWS + round));
                (0..KEYS_PER_ROUND).for_each(|key| keys.insert(row(scatter(round + key) % ROWS)));
            }
            for input in [&mut table, &mut keys] {
                input.advance_to(round + 1);
                input.flush();
            }
            worker.step_while(|| probe.less_equal(&round));
            let stats = reader.stats().unwrap();
            rounds_between_stages += u32::from(stats.runs > stats.batches);
        }
        assert!(rounds_between_stages >= 3, "{rounds_between_stages}");
    });
}
