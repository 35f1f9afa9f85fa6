/* absl-bench: the rows on a live spine, on Abseil's maps. They keep no times and no diffs: an
 * update adds a row or erases one. */
extern "C" {
#include "harness/command.h"
}

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>
#include <absl/strings/string_view.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>

namespace
{

constexpr size_t prefetch_distance = 16;

/* A growing array behind one pointer. A vector would take three words of each entry, and so halve
 * the entries in a node of the B-tree. */
class Words
{
  public:
    uint64_t *begin() const { return reinterpret_cast<uint64_t *>(header.get() + 1); }

    uint64_t *end() const { return begin() + header->size; }

    /* Returns the new words. */
    uint64_t *extend(size_t count)
    {
        size_t size = count + (header ? header->size : 0);
        if (!header || size > header->capacity) {
            size_t capacity = 2 * size + 1;
            void *block = realloc(header.release(), sizeof(Header) + capacity * sizeof(uint64_t));
            if (!block)
                die("no memory for %zu words", capacity);
            header.reset(static_cast<Header *>(block));
            header->capacity = static_cast<uint32_t>(capacity);
        }
        header->size = static_cast<uint32_t>(size);
        return end() - count;
    }

    /* Returns how many words are left. */
    size_t erase(uint64_t word)
    {
        *std::find(begin(), end(), word) = end()[-1];
        return --header->size;
    }

  private:
    struct Header {
        uint32_t size, capacity;
    };
    struct Free {
        void operator()(Header *block) const { free(block); }
    };
    std::unique_ptr<Header, Free> header;
};

/* The layouts. Each says how a map holds a key's values, and visits them as the sums want them. */

struct Integers {
    using Key = uint64_t;

    static uint64_t at(column items, size_t index) { return items.integers[index]; }

    static uint64_t fold(uint64_t key) { return key; }
};

/* For keys that are known to be distinct. */
struct OneValue : Integers {
    using Values = uint64_t;

    template <class Map> static void update(Map &map, uint64_t key, uint64_t val, bool)
    {
        map.try_emplace(key, val);
    }

    template <class Visit> static void each(uint64_t val, Visit visit) { visit(val); }
};

struct ValueList : Integers {
    using Values = Words;

    template <class Map> static void update(Map &map, uint64_t key, uint64_t val, bool add)
    {
        if (add)
            *map[key].extend(1) = val;
        else if (auto entry = map.find(key); entry->second.erase(val) == 0)
            map.erase(entry);
    }

    template <class Visit> static void each(const Words &vals, Visit visit)
    {
        std::for_each(vals.begin(), vals.end(), visit);
    }
};

/* For a multimap. */
struct EntryPerRow : OneValue {
    template <class Map> static void update(Map &map, uint64_t key, uint64_t val, bool add)
    {
        if (add)
            map.emplace(key, val);
        else
            map.erase(
                std::find(map.lower_bound(key), map.end(), typename Map::value_type(key, val)));
    }
};

/* A key's texts lie together, each after its size. No input retracts a text. */
struct TextList {
    using Key = std::string;
    using Values = Words;

    static absl::string_view at(column items, size_t index)
    {
        return {items.texts[index].data, items.texts[index].size};
    }

    static uint64_t fold(absl::string_view key) { return fold_text(key.data(), key.size()); }

    static size_t words_for(size_t bytes)
    {
        return 1 + (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    }

    template <class Map>
    static void update(Map &map, absl::string_view key, absl::string_view val, bool)
    {
        uint64_t *words = map[key].extend(words_for(val.size()));
        words[0] = val.size();
        memcpy(words + 1, val.data(), val.size());
    }

    template <class Visit> static void each(const Words &vals, Visit visit)
    {
        for (const uint64_t *words = vals.begin(); words < vals.end(); words += words_for(*words))
            visit(fold_text(words + 1, *words));
    }
};

/* What differs between the maps. */

template <class Map, class Key, class Visit> void find_entries(Map &map, Key key, Visit visit)
{
    if (auto entry = map.find(key); entry != map.end())
        visit(entry->second);
}

template <class Visit>
void find_entries(absl::btree_multimap<uint64_t, uint64_t> &map, uint64_t key, Visit visit)
{
    for (auto entry = map.lower_bound(key); entry != map.end() && entry->first == key; ++entry)
        visit(entry->second);
}

template <class Map, class Key> void prefetch(const Map &, Key)
{
}

template <class Stored, class Values, class Key>
void prefetch(const absl::flat_hash_map<Stored, Values> &map, Key key)
{
    map.prefetch(key);
}

class Table
{
  public:
    virtual ~Table() = default;
    virtual uint64_t probe(const live_round &round) = 0;
    virtual void insert(const live_round &round) = 0;
    virtual uint64_t contents() = 0;
};

template <template <class...> class Map, class Layout> class TableOf final : public Table
{
  public:
    uint64_t probe(const live_round &round) override
    {
        uint64_t sum = 0;
        each_key(round.probes, round.count, [&](size_t index, auto key) {
            find_entries(map, key, [&](const auto &vals) {
                Layout::each(vals, [&](uint64_t val) { sum += weigh_match(index, val, 1); });
            });
        });
        return sum;
    }

    void insert(const live_round &round) override
    {
        each_key(round.keys, round.count, [&](size_t index, auto key) {
            bool add = !round.diffs || round.diffs[index] > 0;
            Layout::update(map, key, Layout::at(round.vals, index), add);
        });
    }

    uint64_t contents() override
    {
        uint64_t sum = 0;
        for (const auto &entry : map) {
            uint64_t key = Layout::fold(entry.first);
            Layout::each(entry.second, [&](uint64_t val) { sum += weigh_row(key, val, 1); });
        }
        return sum;
    }

  private:
    template <class Visit> void each_key(column keys, size_t count, Visit visit)
    {
        for (size_t index = 0, ahead = 1; index < count; index++) {
            for (; ahead < count && ahead <= index + prefetch_distance; ahead++)
                prefetch(map, Layout::at(keys, ahead));
            visit(index, Layout::at(keys, index));
        }
    }

    Map<typename Layout::Key, typename Layout::Values> map;
};

template <template <class...> class Map> void *open_map(const live_setup *setup)
{
    if (setup->text)
        return static_cast<Table *>(new TableOf<Map, TextList>);
    if (setup->pattern == LIVE_DISTINCT)
        return static_cast<Table *>(new TableOf<Map, OneValue>);
    return static_cast<Table *>(new TableOf<Map, ValueList>);
}

void *open_multimap(const live_setup *setup)
{
    if (setup->text)
        die("texts are measured on btree_map, which holds each key once");
    return static_cast<Table *>(new TableOf<absl::btree_multimap, EntryPerRow>);
}

} // namespace

int main(int argc, char **argv)
{
    live_engine engine = {
        nullptr,
        [](void *self, const live_round *round) {
            return static_cast<Table *>(self)->probe(*round);
        },
        [](void *self, const live_round *round) { static_cast<Table *>(self)->insert(*round); },
        [](void *self) { return static_cast<Table *>(self)->contents(); },
        [](void *self) { delete static_cast<Table *>(self); },
    };
    absl::string_view map = argc > 1 ? argv[1] : "";
    if (map == "btree_map")
        engine.open = open_map<absl::btree_map>;
    else if (map == "btree_multimap")
        engine.open = open_multimap;
    else if (map == "flat_hash_map")
        engine.open = open_map<absl::flat_hash_map>;
    else
        die("usage: absl-bench btree_map|btree_multimap|flat_hash_map ROW [--scale F] [--keys "
            "KIND]");
    const program live_only = {nullptr, &engine, nullptr, 0};
    return harness_main(argc - 1, argv + 1, &live_only);
}
