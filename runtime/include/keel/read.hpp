// Batches, snapshots and cursors, in C++. See <keel/keel.hpp>.
#ifndef KEEL_READ_HPP
#define KEEL_READ_HPP

#include <keel/codec.hpp>
#include <keel/keel.h>

#include <iterator>
#include <memory>
#include <vector>

namespace keel
{
namespace detail
{

template <auto Close> struct closer {
    template <typename T> void operator()(T *handle) const noexcept { Close(handle); }
};

template <typename T, auto Close> class unique
{
  public:
    explicit unique(T *handle) noexcept : handle_(handle) {}
    // For the C interface. release() hands the handle over.
    [[nodiscard]] T *get() const noexcept { return handle_.get(); }
    [[nodiscard]] T *release() noexcept { return handle_.release(); }

  private:
    std::unique_ptr<T, closer<Close>> handle_;
};

template <typename T, auto Retain, auto Release> class shared : public unique<T, Release>
{
  public:
    using unique<T, Release>::unique;
    shared(const shared &other) noexcept : unique<T, Release>(Retain(other.get())) {}
    shared(shared &&) noexcept = default;
    shared &operator=(shared other) noexcept
    {
        unique<T, Release>::operator=(std::move(other));
        return *this;
    }
    ~shared() = default;
};

// Calls a function whose first parameter receives its result.
template <typename T, typename... Parameters, typename... Arguments>
T result_of(keel_status (*call)(T *, Parameters...), Arguments... arguments)
{
    T result{};
    check(call(&result, arguments...));
    return result;
}

template <typename T>
constexpr bool is_bytes = codec<T>::kind == KEEL_FIXED || codec<T>::kind == KEEL_BYTES;

template <typename T> T decode([[maybe_unused]] keel_datum datum)
{
    if constexpr (is_bytes<T>)
        return codec<T>::decode(datum);
    else if constexpr (codec<T>::kind == KEEL_U64)
        return codec<T>::decode(datum.u64);
    else
        return {};
}

template <typename T> T cell(const keel_column &column, [[maybe_unused]] size_t row)
{
    if constexpr (is_bytes<T>)
        return codec<T>::decode(column.bytes[row]);
    else if constexpr (codec<T>::kind == KEEL_U64)
        return codec<T>::decode(column.u64[row]);
    else
        return {};
}

// One key or value, or none, to pass to Keel.
template <typename T> class encoded
{
  public:
    explicit encoded([[maybe_unused]] const T *value) : is_set_(value != nullptr)
    {
        if constexpr (is_bytes<T>) {
            if (value)
                codec<T>::encode(bytes_, *value);
            datum_ = {bytes_.data(), {bytes_.size()}};
        } else if constexpr (codec<T>::kind == KEEL_U64) {
            datum_.u64 = value ? codec<T>::encode(*value) : 0;
        }
    }
    explicit encoded(const std::optional<T> &value) : encoded(value ? &*value : nullptr) {}
    encoded(const encoded &) = delete;
    encoded &operator=(const encoded &) = delete;
    ~encoded() = default;

    [[nodiscard]] keel_datum datum() const { return datum_; }
    [[nodiscard]] const keel_datum *optional() const { return is_set_ ? &datum_ : nullptr; }

  private:
    std::conditional_t<is_bytes<T>, std::string, none> bytes_;
    keel_datum datum_{};
    bool is_set_;
};

// A column to pass to Keel.
template <typename T> class column
{
  public:
    void push([[maybe_unused]] const T &value)
    {
        if constexpr (is_bytes<T>) {
            bytes_.resize(words_.empty() ? 0 : words_.back()); // An earlier push may have thrown.
            codec<T>::encode(bytes_, value);
            words_.push_back(bytes_.size());
        } else if constexpr (codec<T>::kind == KEEL_U64) {
            words_.push_back(codec<T>::encode(value));
        }
    }

    void truncate(size_t count)
    {
        if (count < words_.size())
            words_.resize(count);
    }

    template <typename Values> void assign(const Values &values)
    {
        truncate(0);
        for (const T &value : values)
            push(value);
    }

    [[nodiscard]] size_t size() const { return words_.size(); }

    // It lasts until the column next changes.
    keel_column lend()
    {
        keel_column lent{};
        if constexpr (codec<T>::kind == KEEL_U64) {
            lent.u64 = words_.data();
        } else if constexpr (codec<T>::kind == KEEL_FIXED) {
            lent.packed = bytes_.data();
        } else if constexpr (codec<T>::kind == KEEL_BYTES) {
            datums_.resize(words_.size());
            for (size_t i = 0, start = 0; i < words_.size(); start = words_[i++])
                datums_[i] = {bytes_.data() + start, {words_[i] - start}};
            lent.bytes = datums_.data();
        }
        return lent;
    }

  private:
    std::vector<uint64_t> words_; // The values, or where each one's bytes end.
    std::string bytes_;
    std::vector<keel_datum> datums_;
};

// A range that is read once. A `Source` has `size_t next()`, which moves to its next run of rows
// and returns their number or 0, and `at(row)`.
template <typename Source> class range
{
  public:
    class iterator
    {
      public:
        using iterator_category = std::input_iterator_tag;
        using value_type = decltype(std::declval<Source &>().at(0));
        using reference = value_type;
        using pointer = void;
        using difference_type = std::ptrdiff_t;

        iterator() = default;
        explicit iterator(Source &source) : source_(&source), count_(source.next()) {}
        reference operator*() const { return source_->at(row_); }
        iterator &operator++()
        {
            if (++row_ == count_) {
                row_ = 0;
                count_ = source_->next();
            }
            return *this;
        }
        void operator++(int) { ++*this; }
        bool operator==(const iterator &other) const { return count_ == other.count_; }
        bool operator!=(const iterator &other) const { return count_ != other.count_; }

      private:
        Source *source_ = nullptr;
        size_t row_ = 0;
        size_t count_ = 0;
    };

    explicit range(Source source) : source_(std::move(source)) {}
    iterator begin() { return iterator(source_); }
    iterator end() { return {}; }

  private:
    Source source_;
};

} // namespace detail

// A row that Keel has lent. It lasts until the loop goes on, or the callback returns.
template <typename K, typename V> class update
{
  public:
    update(const keel_updates &updates, size_t row) : updates_(&updates), row_(row) {}
    [[nodiscard]] K key() const { return detail::cell<K>(updates_->keys, row_); }
    [[nodiscard]] V val() const { return detail::cell<V>(updates_->vals, row_); }
    [[nodiscard]] uint64_t time() const { return updates_->times[row_]; }
    [[nodiscard]] int64_t diff() const { return updates_->diffs.i64[row_]; }

  private:
    const keel_updates *updates_;
    size_t row_;
};

// As keel_query.
template <typename K> struct query {
    std::optional<K> key_from{};
    std::optional<K> key_before{};
    std::optional<uint64_t> as_of{};
    std::optional<uint64_t> from{};
    std::optional<uint64_t> to{};
};

namespace detail
{

template <typename K> class lowered
{
  public:
    explicit lowered(const query<K> &theirs, uint64_t start = KEEL_START_FIRST)
        : key_from_(theirs.key_from),
          key_before_(theirs.key_before), as_of_{{theirs.as_of.value_or(0)}}
    {
        query_.struct_size = sizeof query_;
        query_.key_from = key_from_.optional();
        query_.key_before = key_before_.optional();
        query_.as_of = theirs.as_of ? &as_of_ : nullptr;
        query_.from = theirs.from ? keel_at(*theirs.from) : keel_frontier{};
        query_.to = theirs.to ? keel_at(*theirs.to) : keel_frontier{};
        query_.start = start;
    }
    [[nodiscard]] const keel_query *get() const { return &query_; }

  private:
    encoded<K> key_from_;
    encoded<K> key_before_;
    keel_time as_of_;
    keel_query query_{};
};

} // namespace detail

// It opens on no key. A move among keys returns whether it is then on a key, and one among values
// whether it is on a value.
template <typename K, typename V>
class cursor : public detail::unique<keel_cursor, keel_cursor_close>
{
    template <bool (cursor::*First)(), bool (cursor::*Next)(), auto Read> class walk
    {
      public:
        explicit walk(cursor &walked) : cursor_(&walked) {}
        size_t next()
        {
            return std::exchange(begun_, true) ? (cursor_->*Next)() : (cursor_->*First)();
        }
        auto at(size_t /*row*/) const { return (cursor_->*Read)(); }

      private:
        cursor *cursor_;
        bool begun_ = false;
    };

  public:
    using unique::unique;

    [[nodiscard]] bool has_key() const { return keel_cursor_has_key(get()); }
    [[nodiscard]] bool has_val() const { return keel_cursor_has_val(get()); }
    // Off a key or value, these are as if it were stored as zero or no bytes, or else throw.
    [[nodiscard]] K key() const { return detail::decode<K>(keel_cursor_key(get())); }
    [[nodiscard]] V val() const { return detail::decode<V>(keel_cursor_val(get())); }
    [[nodiscard]] int64_t count(uint64_t time)
    {
        return detail::result_of(keel_cursor_count, get(), keel_time{{time}});
    }

    bool rewind() { return on_key(keel_cursor_rewind(get())); }
    bool last_key() { return on_key(keel_cursor_last_key(get())); }
    bool step_key() { return on_key(keel_cursor_step_key(get())); }
    bool step_key_back() { return on_key(keel_cursor_step_key_back(get())); }
    bool seek_key(const K &to)
    {
        return on_key(keel_cursor_seek_key(get(), detail::encoded<K>(&to).datum()));
    }
    bool seek_key_back(const K &to)
    {
        return on_key(keel_cursor_seek_key_back(get(), detail::encoded<K>(&to).datum()));
    }
    bool find_key(const K &to)
    {
        return on_key(keel_cursor_find_key(get(), detail::encoded<K>(&to).datum()));
    }

    bool rewind_vals() { return on_val(keel_cursor_rewind_vals(get())); }
    bool last_val() { return on_val(keel_cursor_last_val(get())); }
    bool step_val() { return on_val(keel_cursor_step_val(get())); }
    bool step_val_back() { return on_val(keel_cursor_step_val_back(get())); }
    bool seek_val(const V &to)
    {
        return on_val(keel_cursor_seek_val(get(), detail::encoded<V>(&to).datum()));
    }
    bool seek_val_back(const V &to)
    {
        return on_val(keel_cursor_seek_val_back(get(), detail::encoded<V>(&to).datum()));
    }

    // Ranges that move this cursor over all keys, or over all values of its key.
    auto keys() &
    {
        return detail::range(walk<&cursor::rewind, &cursor::step_key, &cursor::key>(*this));
    }
    auto keys_back() &
    {
        return detail::range(walk<&cursor::last_key, &cursor::step_key_back, &cursor::key>(*this));
    }
    auto vals() &
    {
        return detail::range(walk<&cursor::rewind_vals, &cursor::step_val, &cursor::val>(*this));
    }
    auto vals_back() &
    {
        return detail::range(walk<&cursor::last_val, &cursor::step_val_back, &cursor::val>(*this));
    }

  private:
    bool on_key(keel_status status) const { return check(status), has_key(); }
    bool on_val(keel_status status) const { return check(status), has_val(); }
};

namespace detail
{

template <typename K, typename V> class scan
{
  public:
    explicit scan(keel_cursor *opened) : cursor_(opened) {}
    size_t next() { return check(keel_cursor_read(&updates_, cursor_.get())), updates_.count; }
    update<K, V> at(size_t row) const { return {updates_, row}; }

  private:
    cursor<K, V> cursor_;
    keel_updates updates_{};
};

// The reads that a batch and a snapshot share.
template <typename K, typename V, typename Handle, auto Open, auto LookUp, auto Encode>
class readable : public Handle
{
  public:
    using Handle::Handle;

    [[nodiscard]] keel::cursor<K, V> cursor(const query<K> &narrowed = {}) const
    {
        return keel::cursor<K, V>(
            result_of(Open, this->get(), lowered<K>(narrowed, KEEL_START_NOWHERE).get()));
    }

    // A range of `update`, in order.
    [[nodiscard]] auto updates(const query<K> &narrowed = {}) const
    {
        return range(scan<K, V>(result_of(Open, this->get(), lowered<K>(narrowed).get())));
    }

    // Calls `on_update(index, update)` for each update of each of `keys`.
    template <typename Keys, typename Function>
    void lookup(const Keys &keys, Function on_update, const query<K> &narrowed = {}) const
    {
        column<K> probes;
        probes.assign(keys);
        callback each([&](size_t index, const keel_updates *found) {
            for (size_t row = 0; row < found->count; row++)
                on_update(index, update<K, V>(*found, row));
        });
        each.finish(LookUp(this->get(), probes.lend(), probes.size(), lowered<K>(narrowed).get(),
                           decltype(each)::run, &each));
    }

    // The image of <keel/wire.h>.
    [[nodiscard]] std::string encode(const std::optional<K> &from = {},
                                     const std::optional<K> &before = {}) const
    {
        std::string image;
        callback append([&](keel_datum bytes) {
            image.append(static_cast<const char *>(bytes.data), bytes.size);
        });
        append.finish(Encode(this->get(), encoded<K>(from).optional(),
                             encoded<K>(before).optional(), decltype(append)::call, &append));
        return image;
    }
};

} // namespace detail

template <typename K, typename V>
class batch
    : public detail::readable<K, V,
                              detail::shared<keel_batch, keel_batch_retain, keel_batch_release>,
                              keel_cursor_open_batch, keel_batch_lookup, keel_batch_encode>
{
  public:
    using batch::readable::readable;
};

// A snapshot of any types.
using any_snapshot = detail::shared<keel_snapshot, keel_snapshot_retain, keel_snapshot_release>;

template <typename K, typename V>
class snapshot : public detail::readable<K, V, any_snapshot, keel_cursor_open, keel_snapshot_lookup,
                                         keel_snapshot_encode>
{
  public:
    using snapshot::readable::readable;

    void refresh()
    {
        keel_snapshot *handle = this->release();
        const keel_status status = keel_snapshot_refresh(&handle);
        *this = snapshot(handle);
        check(status);
    }

    // The first time that it does not cover; none once the spine is finished.
    [[nodiscard]] std::optional<uint64_t> upper() const
    {
        const keel_frontier frontier = keel_snapshot_description(this->get()).upper;
        return frontier.count != 0 ? std::optional(frontier.first.at[0]) : std::nullopt;
    }

    // The keys that divide it into `parts` or fewer of about equal size.
    [[nodiscard]] std::vector<K> split_points(size_t parts) const
    {
        static_assert(!std::is_same_v<K, std::string_view>, "the keys are lent only for the call");
        std::vector<K> keys;
        detail::callback keep([&](const keel_range_info *part) {
            if (part->from)
                keys.push_back(detail::decode<K>(*part->from));
        });
        keep.finish(keel_snapshot_map_ranges(this->get(), nullptr, nullptr, parts,
                                             decltype(keep)::run, &keep));
        return keys;
    }
};

} // namespace keel

#endif
