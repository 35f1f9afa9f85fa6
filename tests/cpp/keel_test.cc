// <keel/keel.hpp>, against the standard library's containers.
#include <keel/keel.hpp>

#include <csetjmp>
#include <cstdarg>
#include <map>
#include <set>

extern "C" {
#include <cmocka.h>
}

namespace
{

enum class side : int8_t {
    sell = -1,
    buy = 1
};

struct order {
    std::optional<std::string> customer;
    side direction;
    double price;
};

template <typename Function> keel_status status_of(Function function)
{
    try {
        function();
    } catch (const keel::error &failure) {
        assert_true(*failure.what() != '\0');
        return failure.status();
    }
    return KEEL_OK;
}

} // namespace

template <>
struct keel::codec<order> : keel::by_members<&order::customer, &order::direction, &order::price> {
};

namespace
{

// `values` ascend.
template <typename T, typename Same = std::equal_to<T>>
void assert_sorts(const std::vector<T> &values, Same same = {})
{
    const keel::runtime runtime;
    auto batcher = keel::spine<T>(runtime).batcher();
    for (size_t i = values.size(); i-- > 0;)
        batcher.push(values[i], {}, 0, int64_t(i) + 1);
    size_t next = 0;
    for (const auto update : batcher.seal(1).updates()) {
        assert_true(same(update.key(), values.at(next)));
        assert_int_equal(update.diff(), ++next);
    }
    assert_int_equal(next, values.size());
}

void types_sort_as_in_cpp_and_come_back(void ** /*state*/)
{
    using wide = keel::detail::int128;
    using newest = keel::descending<std::optional<int>>;
    assert_sorts<int16_t>({-32768, -1, 0, 32767});
    assert_sorts<double>({-1e300, -0.5, 0, 2.5});
    assert_sorts<std::string>({"", std::string(1, '\0'), "a", "ab"});
    assert_sorts<std::pair<wide, bool>>(
        {{-(wide(1) << 100), true}, {-1, false}, {-1, true}, {wide(1) << 64, false}});
    assert_sorts<newest>({{7}, {-7}, {}}, [](newest a, newest b) { return a.value == b.value; });
    assert_sorts<order>(
        {{{}, side::buy, 1}, {"", side::sell, 2}, {"", side::buy, -1}, {"a", side::sell, 0}},
        [](const order &a, const order &b) {
            return a.customer == b.customer && a.direction == b.direction && a.price == b.price;
        });
    static_assert(keel::codec<std::tuple<int, std::optional<wide>>>::size == 25);
}

using table = keel::spine<int, std::string>;
using contents = std::map<int, std::set<std::string>>;

contents fill(table &spine)
{
    contents model;
    auto batcher = spine.batcher();
    auto hold = spine.hold();
    for (uint64_t time = 0; time < 3; time++) {
        for (int i = 0; i < 3000; i++) {
            const std::string val = std::to_string(i) + "@" + std::to_string(time);
            batcher.push(i % 100 - 50, val, time);
            model[i % 100 - 50].insert(val);
        }
        spine.commit(batcher, time + 1, hold, time, time + 1);
    }
    return model;
}

contents read(const keel::snapshot<int, std::string> &snapshot)
{
    contents found;
    for (const auto update : snapshot.updates())
        found[update.key()].insert(update.val());
    return found;
}

void ranges_agree_with_a_map(void ** /*state*/)
{
    const keel::runtime runtime;
    table spine(runtime);
    auto snapshot = spine.snapshot();
    contents model = fill(spine);
    snapshot.refresh();
    assert_true(snapshot.upper() == 3U && read(snapshot) == model);

    auto cursor = snapshot.cursor({-10, 10});
    int next = 10;
    for (const int key : cursor.keys_back()) {
        assert_int_equal(key, --next);
        auto forwards = cursor.vals();
        assert_true(
            std::equal(forwards.begin(), forwards.end(), model[key].begin(), model[key].end()));
        auto backwards = cursor.vals_back();
        assert_true(
            std::equal(backwards.begin(), backwards.end(), model[key].rbegin(), model[key].rend()));
    }
    assert_int_equal(next, -10);
    assert_true(cursor.find_key(3) && cursor.seek_val_back("53@1~") && cursor.val() == "53@1");
    assert_int_equal(cursor.count(2), 1);

    const std::vector<int> keys{7, 1000, -50};
    contents joined;
    contents looked_up;
    auto join = spine.join();
    for (const auto match : join.keys(snapshot, keys))
        joined[keys.at(match.probe())].insert(match.val());
    snapshot.lookup(
        keys, [&](size_t index, auto update) { looked_up[keys.at(index)].insert(update.val()); });
    assert_true(joined == looked_up && joined == (contents{{7, model[7]}, {-50, model[-50]}}));
}

void spines_are_split_sent_and_concatenated(void ** /*state*/)
{
    const keel::runtime runtime;
    table spine(runtime);
    const contents model = fill(spine);
    const std::vector<int> points = spine.snapshot().split_points(2);
    assert_true(points.size() == 1 && std::abs(points[0]) < 10);
    table upper = spine.split(points[0], {});
    assert_int_equal(read(upper.snapshot()).begin()->first, points[0]);

    table copy(runtime);
    copy.hold().advance(2, 0);
    assert_true(copy.try_insert(copy.decode(upper.snapshot().encode())));
    assert_true(read(table::concat(std::move(copy), std::move(spine)).snapshot()) == model);
}

void failures_throw_and_exceptions_stay_out_of_keel(void ** /*state*/)
{
    keel::runtime runtime;
    table spine(runtime);
    const contents model = fill(spine);
    const keel::spine<double> other(runtime);
    assert_int_equal(status_of([&] {
                         runtime.publish({spine.snapshot(), other.snapshot()});
                     }),
                     KEEL_E_ARGUMENT);
    auto batcher = spine.batcher();
    batcher.push(1, "late", 0);
    assert_int_equal(status_of([&] { (void)batcher.seal(4); }), KEEL_E_FRONTIER);
    assert_int_equal(status_of([&] { (void)spine.decode("not an image"); }), KEEL_E_CORRUPT);
    const auto empty = batcher.seal(4);
    spine.insert(empty);
    assert_int_equal(status_of([&] { spine.insert(empty); }), KEEL_E_FRONTIER);

    int calls = 0;
    try {
        spine.snapshot().lookup(std::vector{1, 2}, [&](size_t, auto) {
            throw std::out_of_range(std::to_string(++calls));
        });
    } catch (const std::out_of_range &thrown) {
        assert_string_equal(thrown.what(), "1");
        calls += 10;
    }
    assert_int_equal(calls, 11);
    assert_true(read(spine.snapshot()) == model);
}

} // namespace

int main()
{
    const CMUnitTest tests[] = {
        cmocka_unit_test(types_sort_as_in_cpp_and_come_back),
        cmocka_unit_test(ranges_agree_with_a_map),
        cmocka_unit_test(spines_are_split_sent_and_concatenated),
        cmocka_unit_test(failures_throw_and_exceptions_stay_out_of_keel),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
