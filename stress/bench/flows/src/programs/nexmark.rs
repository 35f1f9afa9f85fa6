//! NEXMark's queries, as views that are kept up to date. No window is ever forgotten.

use std::cmp::Reverse;

use timely::dataflow::ProbeHandle;

use super::{Streams, check, discard};

/// In milliseconds.
const WINDOW: u64 = 10_000;
const SLIDE: u64 = 2_000;
/// A window's greatest bid is found by way of groups of this many auctions, so that a round does not
/// read all of its bids.
const GROUP: u64 = 64;

fn greatest<K, V: Clone>(_: &K, input: &[(&V, isize)], output: &mut Vec<(V, isize)>) {
    output.push((input[input.len() - 1].0.clone(), 1));
}

/// Who is selling in one category, in three states.
pub fn q3(Streams { people, auctions, bids }: Streams<'_>, probe: &ProbeHandle<u64>) {
    discard(bids, probe);
    let sellers = auctions
        .filter(|auction| auction.category == 10)
        .map(|auction| (auction.seller, auction.id));
    let locals = (people.filter(|person| ["or", "id", "ca"].contains(&person.state.as_str())))
        .map(|person| (person.id, (person.name, person.city, person.state)));
    check(sellers.join_map(locals, |_, &auction, person| (person.clone(), auction)), probe);
}

/// The average winning price in each category.
pub fn q4(Streams { people, auctions, bids }: Streams<'_>, probe: &ProbeHandle<u64>) {
    discard(people, probe);
    let auctions = auctions
        .map(|auction| (auction.id, (auction.category, auction.date_time, auction.expires)));
    let averages = (bids.map(|bid| (bid.auction, (bid.price, bid.date_time))))
        .join_core(auctions.arrange_by_key(), |&id, &(price, time), &(category, opens, expires)| {
            (opens..=expires).contains(&time).then_some(((id, category), price))
        })
        .reduce(greatest)
        .explode(|((_, category), price)| [(category, (price as isize, 1isize))])
        .count()
        .map(|(category, (sum, count))| (category, sum / count));
    check(averages, probe);
}

/// The auctions with the most bids in each sliding window.
pub fn q5(Streams { people, auctions, bids }: Streams<'_>, probe: &ProbeHandle<u64>) {
    discard(people, probe);
    discard(auctions, probe);
    let hottest = bids
        .flat_map(|bid| {
            (0..WINDOW / SLIDE).map(move |back| (bid.date_time / SLIDE - back, bid.auction))
        })
        .count()
        .map(|((window, auction), bids)| (window, (bids, auction)))
        .reduce(|_, input, output| {
            let most = input[input.len() - 1].0.0;
            let tied = input.iter().rev().take_while(|((bids, _), _)| *bids == most);
            output.extend(tied.map(|&(&auction, _)| (auction, 1)));
        });
    check(hottest, probe);
}

/// The highest bids of each tumbling window.
pub fn q7(Streams { people, auctions, bids }: Streams<'_>, probe: &ProbeHandle<u64>) {
    discard(people, probe);
    discard(auctions, probe);
    let highest =
        (bids.clone().map(|bid| ((bid.date_time / WINDOW, bid.auction as u64 / GROUP), bid.price)))
            .reduce(greatest)
            .map(|((window, _), price)| (window, price))
            .reduce(greatest);
    let by_price = bids.map(|bid| ((bid.date_time / WINDOW, bid.price), bid));
    check(by_price.semijoin(highest), probe);
}

/// The people who opened an auction in the window in which they joined.
pub fn q8(Streams { people, auctions, bids }: Streams<'_>, probe: &ProbeHandle<u64>) {
    discard(bids, probe);
    let joined = people.map(|person| ((person.id, person.date_time / WINDOW), person.name));
    let sellers = auctions.map(|auction| (auction.seller, auction.date_time / WINDOW)).distinct();
    check(joined.semijoin(sellers), probe);
}

/// Each auction with its winning bid: the highest, and of those the first.
pub fn q9(Streams { people, auctions, bids }: Streams<'_>, probe: &ProbeHandle<u64>) {
    discard(people, probe);
    let auctions = auctions.map(|auction| (auction.id, auction)).arrange_by_key();
    let winners = (bids.map(|bid| (bid.auction, bid)))
        .join_core(auctions.clone(), |&id, bid, auction| {
            let is_valid = (auction.date_time..=auction.expires).contains(&bid.date_time);
            is_valid.then_some((id, (bid.price, Reverse(bid.date_time), bid.bidder)))
        })
        .reduce(greatest)
        .join_core(auctions, |_, &bid, auction| [(auction.clone(), bid)]);
    check(winners, probe);
}
