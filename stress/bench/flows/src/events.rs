//! NEXMark's events, with the columns that the queries read.

use keel_dataflow::keel;
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::Event as Generated;
use serde::{Deserialize, Serialize};

macro_rules! records {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {
        $(
            #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
            #[derive(Serialize, Deserialize, keel::Data)]
            pub struct $name { $(pub $field: $type),* }
        )*

        pub enum Event { $($name($name)),* }

        fn project(event: Generated) -> Event {
            match event {
                $(Generated::$name(whole) => Event::$name($name { $($field: whole.$field),* })),*
            }
        }
    };
}

records! {
    Person { id: usize, name: String, city: String, state: String, date_time: u64 }
    Auction {
        id: usize, item_name: String, description: String, initial_bid: usize, reserve: usize,
        date_time: u64, expires: u64, seller: usize, category: usize
    }
    Bid { auction: usize, bidder: usize, price: usize, date_time: u64 }
}

/// One worker's share of the generator's events, which come at 10,000 a second from a fixed time.
pub fn events(worker: usize, workers: usize) -> impl Iterator<Item = Event> {
    let generator =
        EventGenerator::new(NexmarkConfig { base_time: 1_700_000_000_000, ..Default::default() });
    generator.with_offset(worker as u64).with_step(workers as u64).map(project)
}
