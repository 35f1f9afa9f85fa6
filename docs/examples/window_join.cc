// A windowed join with an aggregate, on two threads, that survives a crash:
//
//     SELECT window, region, SUM(amount), MAX(amount)
//     FROM orders JOIN payments USING (window, id) GROUP BY window, region
//
// Usage: window_join STORE [ROUND]. Given a round, it dies there; run it again and it goes on from
// its last checkpoint. Each window's result is checked against a plain recomputation.
#include <keel/keel.hpp>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <future>
#include <iostream>
#include <map>
#include <random>

constexpr uint64_t rounds = 40, rounds_per_window = 10, rounds_per_checkpoint = 4;
constexpr uint64_t events_per_round = 2000, ids = 30000, regions = 3, shard_count = 2;

// The window leads each key, so that a key bound expires it.
using key = std::pair<uint64_t, uint64_t>;

struct event {
    bool is_order;
    uint64_t id;
    int64_t value; // An order's region, or a payment's amount.
    int64_t diff;
};

static std::vector<event> new_events(uint64_t round)
{
    std::mt19937_64 random(round);
    std::vector<event> events;
    for (uint64_t i = 0; i < events_per_round; i++) {
        const bool is_order = i % 2 == 0;
        events.push_back(
            {is_order, random() % ids, int64_t(random() % (is_order ? regions : 100000)), 1});
    }
    return events;
}

// A source that can be replayed, as a restart needs. It takes back some of the last round's events.
static std::vector<event> events_of(uint64_t round)
{
    std::vector<event> events = new_events(round);
    const auto last = round % rounds_per_window != 0 ? new_events(round - 1) : std::vector<event>();
    for (size_t i = 0; i < last.size(); i += 7)
        events.push_back({last[i].is_order, last[i].id, last[i].value, -1});
    return events;
}

// The sum and the greatest amount, by region.
using report = std::map<uint64_t, std::pair<int64_t, int64_t>>;

// A spine, with the handles that its one writer needs.
struct table {
    keel::spine<key, int64_t> spine;
    keel::batcher<key, int64_t> batcher = spine.batcher();
    keel::hold hold = spine.hold();
    keel::join<key, int64_t> join = spine.join();
};

// One thread's share of the ids.
class shard
{
  public:
    shard(const keel::runtime &runtime, uint64_t index)
        : index_(index), orders_{open(runtime, "orders")}, payments_{open(runtime, "payments")},
          paid_{open(runtime, "paid")}
    {
    }

    // New orders meet the old payments, and then new payments meet all orders.
    void run(uint64_t round)
    {
        const uint64_t window = round / rounds_per_window;
        for (const event &e : events_of(round))
            if (e.id % shard_count == index_)
                (e.is_order ? orders_ : payments_)
                    .batcher.push({window, e.id}, e.value, round, e.diff);

        const auto orders = orders_.batcher.seal(round + 1);
        for (const auto paid : payments_.join.batch(payments_.spine.snapshot(), orders))
            paid_.batcher.push({window, paid.probe().val()}, paid.val(), round,
                               paid.diff() * paid.probe().diff());
        orders_.spine.insert(orders);

        const auto payments = payments_.batcher.seal(round + 1);
        for (const auto order : orders_.join.batch(orders_.spine.snapshot(), payments))
            paid_.batcher.push({window, order.val()}, order.probe().val(), round,
                               order.diff() * order.probe().diff());
        payments_.spine.insert(payments);

        paid_.spine.insert(paid_.batcher.seal(round + 1));
        for (table *each : tables())
            each->hold.advance(round, round + 1);
    }

    // Adds the window that ends with `round` to a report, and forgets it.
    void close_window(report &totals, uint64_t round)
    {
        const uint64_t window = round / rounds_per_window;
        keel::query<key> contents;
        contents.as_of = round;
        const auto snapshot = paid_.spine.snapshot();
        for (const auto paid : snapshot.updates(contents))
            totals[paid.key().second].first += paid.val() * paid.diff();
        auto cursor = snapshot.cursor(contents);
        for (const key &group : cursor.keys_back()) // A step back lands on the greatest value.
            totals[group.second].second = std::max(totals[group.second].second, cursor.val());
        for (table *each : tables())
            each->spine.raise_key_bound({window + 1, 0});
    }

    std::array<table *, 3> tables() { return {&orders_, &payments_, &paid_}; }

  private:
    [[nodiscard]] keel::spine<key, int64_t> open(const keel::runtime &runtime,
                                                 const std::string &name) const
    {
        return keel::spine<key, int64_t>(runtime, name + "-" + std::to_string(index_));
    }

    uint64_t index_;
    table orders_, payments_, paid_;
};

static report recompute(uint64_t window)
{
    std::map<uint64_t, std::map<int64_t, int64_t>> orders, payments;
    for (uint64_t round = 0; round < rounds_per_window; round++)
        for (const event &e : events_of(window * rounds_per_window + round))
            (e.is_order ? orders : payments)[e.id][e.value] += e.diff;
    report totals;
    for (const auto &[id, by_region] : orders) {
        for (const auto &[region, order_count] : by_region) {
            for (const auto &[amount, payment_count] : payments[id]) {
                if (order_count * payment_count == 0)
                    continue;
                auto &[sum, greatest] = totals[uint64_t(region)];
                sum += amount * order_count * payment_count;
                greatest = std::max(greatest, amount);
            }
        }
    }
    return totals;
}

static void print_window(std::array<shard, shard_count> &shards, uint64_t round)
{
    report totals;
    for (shard &each : shards)
        each.close_window(totals, round);
    if (totals != recompute(round / rounds_per_window))
        throw std::logic_error("the window differs from its recomputation");
    for (const auto &[region, total] : totals)
        std::cout << "window " << round / rounds_per_window << ", region " << region << ": sum "
                  << total.first << ", max " << total.second << std::endl;
}

// All six spines in one call, so that a restart finds them at one round.
static void checkpoint(keel::runtime &runtime, std::array<shard, shard_count> &shards)
{
    std::vector<keel::snapshot<key, int64_t>> snapshots;
    for (shard &each : shards)
        for (const table *published : each.tables())
            snapshots.push_back(published->spine.snapshot());
    runtime.publish(snapshots);
}

static void run(const char *store, uint64_t dying_round)
{
    keel_runtime_options options{};
    options.store = store;
    keel::runtime runtime(options);
    std::array<shard, shard_count> shards{shard(runtime, 0), shard(runtime, 1)};
    uint64_t round = shards[0].tables()[0]->spine.snapshot().upper().value_or(rounds);
    std::cout << "starting at round " << round << std::endl;
    for (; round < rounds; round++) {
        auto other = std::async(std::launch::async, &shard::run, &shards[1], round);
        shards[0].run(round);
        other.get();
        if (round == dying_round)
            std::_Exit(0);
        if ((round + 1) % rounds_per_window == 0)
            print_window(shards, round);
        if ((round + 1) % rounds_per_checkpoint == 0)
            checkpoint(runtime, shards);
    }
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3 ||
        (argc == 3 && (!*argv[2] || argv[2][std::strspn(argv[2], "0123456789")]))) {
        std::cerr << "usage: window_join STORE [ROUND]\n";
        return 2;
    }
    try {
        run(argv[1], argc == 3 ? std::strtoull(argv[2], nullptr, 10) : rounds);
    } catch (const std::exception &failure) {
        std::cerr << "window_join: " << failure.what() << '\n';
        return 1;
    }
}
