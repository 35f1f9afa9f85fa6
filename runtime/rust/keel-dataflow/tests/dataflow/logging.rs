//! Differential's tools add up its logging events to show what each arrangement holds.

use std::cell::RefCell;
use std::rc::Rc;

use keel_dataflow::input::Input;
use keel_dataflow::logging::{DifferentialEvent, DifferentialEventBuilder};
use keel_dataflow::trace::TraceReader;
use timely::dataflow::operators::Probe;
use timely::progress::frontier::AntichainRef;

use crate::changes;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Shown {
    batches: isize,
    updates: isize,
    waiting: isize,
    waiting_bytes: isize,
    shares: isize,
}

impl Shown {
    fn add(&mut self, event: &DifferentialEvent) {
        let (batches, gained, lost) = match event {
            DifferentialEvent::Batch(batch) => (1, batch.length, 0),
            DifferentialEvent::Drop(batch) => (-1, 0, batch.length),
            DifferentialEvent::Merge(merge) => merge
                .complete
                .map_or((0, 0, 0), |length| (-1, length, merge.length1 + merge.length2)),
            DifferentialEvent::Batcher(batcher) => {
                self.waiting += batcher.records_diff;
                return self.waiting_bytes += batcher.size_diff;
            }
            DifferentialEvent::TraceShare(share) => return self.shares += share.diff,
            DifferentialEvent::MergeShortfall(_) => panic!("Keel logs no shortfall"),
        };
        self.batches += batches;
        self.updates += gained as isize - lost as isize;
    }
}

#[test]
fn the_events_add_up_to_what_is_held_and_then_to_nothing() {
    timely::execute_directly(|worker| {
        let shown = Rc::new(RefCell::new(Shown::default()));
        let log = Rc::clone(&shown);
        worker.log_register().unwrap().insert::<DifferentialEventBuilder, _>(
            "differential/arrange",
            move |_, events| {
                events.iter().flatten().for_each(|(_, event)| log.borrow_mut().add(event));
            },
        );
        let (mut input, mut trace, probe) = worker.dataflow::<u64, _, _>(|scope| {
            let (input, edges) = scope.new_collection();
            let arranged = edges.arrange_by_key();
            (input, arranged.trace, arranged.stream.probe().0)
        });
        (0..1000).for_each(|node| input.update_at((node, node), 1000, 1));
        let mut reader = None;
        for round in 0..200 {
            changes(0, 100, round)
                .into_iter()
                .filter(|_| round < 198)
                .for_each(|(edge, diff)| input.update(edge, diff));
            input.advance_to(round + 1);
            input.flush();
            worker.step_while(|| probe.less_equal(&round));
            if round < 198 {
                trace.set_logical_compaction(AntichainRef::new(&[round]));
                trace.set_physical_compaction(AntichainRef::new(&[round]));
            } else {
                reader
                    .insert(trace.trace_box_unstable().borrow().trace().reader())
                    .settle(None)
                    .unwrap();
            }
        }
        worker.log_register().unwrap().flush();
        let batches = reader.unwrap().walk().unwrap().batches;
        let lengths =
            batches.iter().map(|batch| batch.updates as isize).filter(|&length| length > 0);
        let now = *shown.borrow();
        assert_eq!((now.batches, now.updates), (lengths.clone().count() as isize, lengths.sum()));
        assert!(now.waiting == 1000 && now.waiting_bytes > 0 && now.shares == 1, "{now:?}");

        drop((input, trace));
        while worker.step() {}
        worker.log_register().unwrap().flush();
        assert_eq!(*shown.borrow(), Shown::default());
    });
}
