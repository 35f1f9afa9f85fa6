// cpp-bench: the same work through <keel/keel.hpp>, and through the C calls.
extern "C" {
#include "harness/command.h"
}

#include <keel/keel.hpp>

namespace
{

constexpr size_t round_size = 1000, updates = 2000000, values_per_key = 8, scans = 20;

// Both sides use these handles, so only the loops differ.
struct host {
    keel::runtime runtime;
    keel::spine<uint64_t, uint64_t> spine{runtime};
    keel::batcher<uint64_t, uint64_t> batcher = spine.batcher();
    keel::hold hold = spine.hold();
    keel::join<uint64_t, uint64_t> join = spine.join();
    keel::snapshot<uint64_t, uint64_t> snapshot = spine.snapshot();
    std::vector<uint64_t> keys = std::vector<uint64_t>(round_size);
};

uint64_t round_in_cpp(host &h, uint64_t time)
{
    uint64_t sum = 0;
    h.snapshot.refresh();
    for (const auto match : h.join.keys(h.snapshot, h.keys))
        sum += (match.val() ^ match.probe()) * uint64_t(match.diff());
    for (size_t i = 0; i < round_size; i++)
        h.batcher.push(h.keys[i], time * round_size + i, time);
    h.spine.commit(h.batcher, time + 1, h.hold, time + 1, time + 1);
    return sum;
}

uint64_t round_in_c(host &h, uint64_t time)
{
    uint64_t sum = 0;
    h.snapshot.refresh();
    keel_updates pushed{};
    pushed.keys.u64 = h.keys.data();
    keel::check(keel_join_keys(h.join.get(), h.snapshot.get(), pushed.keys, round_size, nullptr));
    keel_matches matches{};
    matches.struct_size = sizeof matches;
    do {
        keel::check(keel_join_step(&matches, h.join.get(), 0));
        for (size_t i = 0; i < matches.updates.count; i++)
            sum += (matches.updates.vals.u64[i] ^ matches.probe[i]) *
                   uint64_t(matches.updates.diffs.i64[i]);
    } while (matches.more);
    uint64_t vals[round_size];
    for (size_t i = 0; i < round_size; i++)
        vals[i] = time * round_size + i;
    pushed.count = round_size;
    pushed.vals.u64 = vals;
    pushed.time = keel_tick(time);
    keel::check(keel_batcher_push(h.batcher.get(), &pushed));
    const keel_frontier upper = keel_at(time + 1);
    keel::check(
        keel_spine_commit(h.spine.get(), h.batcher.get(), upper, h.hold.get(), upper, upper));
    return sum;
}

uint64_t scan_in_cpp(const host &h)
{
    uint64_t sum = 0;
    for (const auto update : h.snapshot.updates())
        sum += (update.key() ^ update.val()) * uint64_t(update.diff());
    return sum;
}

uint64_t scan_in_c(const host &h)
{
    uint64_t sum = 0;
    keel_cursor *cursor = nullptr;
    keel::check(keel_cursor_open(&cursor, h.snapshot.get(), nullptr));
    keel_updates read{};
    do {
        keel::check(keel_cursor_read(&read, cursor));
        for (size_t i = 0; i < read.count; i++)
            sum += (read.keys.u64[i] ^ read.vals.u64[i]) * uint64_t(read.diffs.i64[i]);
    } while (read.count != 0);
    keel_cursor_close(cursor);
    return sum;
}

result per_update(uint64_t start_ns, size_t count, uint64_t checksum)
{
    result made{};
    made.value = double(cpu_ns() - start_ns) / double(count);
    made.unit = "ns/update";
    made.checksum = checksum;
    return made;
}

template <auto Round> result run_rounds(host &h, double scale)
{
    const size_t count = scaled(updates, scale, round_size);
    uint64_t sum = 0;
    const uint64_t start = cpu_ns();
    for (uint64_t time = 0; time < count / round_size; time++) {
        for (size_t i = 0; i < round_size; i++)
            h.keys[i] = uniform_key(random_at(1, time * round_size + i) % (count / values_per_key));
        sum += Round(h, time);
    }
    return per_update(start, count, sum);
}

template <auto Round> result joins(double scale)
{
    host h;
    return run_rounds<Round>(h, scale);
}

template <auto Scan> result scanning(double scale)
{
    host h;
    run_rounds<round_in_c>(h, scale);
    h.spine.compact();
    h.snapshot.refresh();
    uint64_t sum = 0;
    const uint64_t start = cpu_ns();
    for (size_t i = 0; i < scans; i++)
        sum += Scan(h);
    return per_update(start, scans * scaled(updates, scale, round_size), sum);
}

} // namespace

int main(int argc, char **argv)
{
    static const own_row own[] = {{"cpp-join", joins<round_in_cpp>},
                                  {"c-join", joins<round_in_c>},
                                  {"cpp-scan", scanning<scan_in_cpp>},
                                  {"c-scan", scanning<scan_in_c>}};
    static const program rows = {nullptr, nullptr, own, std::size(own)};
    return harness_main(argc, argv, &rows);
}
