// Keel for C++17. It is all in headers, over the C interface, whose comments hold for it: what may
// overlap, what is borrowed, and each call's progress guarantee.
//
// Handles close themselves, and get() lends the C handle for any call that is not wrapped here. A
// failure throws keel::error, and no exception passes through Keel. Keys and values are typed
// (<keel/codec.hpp>). Times are uint64_t and diffs int64_t; other shapes need the C interface.
#ifndef KEEL_KEEL_HPP
#define KEEL_KEEL_HPP

#include <keel/read.hpp>

namespace keel
{

class runtime : public detail::unique<keel_runtime, keel_runtime_close>
{
  public:
    // `struct_size` need not be set.
    explicit runtime(keel_runtime_options options = {}) : unique(open(options)) {}

    // Snapshots of several types go in one call as `{first, second}`.
    template <typename Snapshots = std::initializer_list<any_snapshot>>
    uint64_t publish(const Snapshots &snapshots, std::string_view blob = {})
    {
        std::vector<keel_snapshot *> handles;
        handles.reserve(std::size(snapshots));
        for (const any_snapshot &each : snapshots)
            handles.push_back(each.get());
        return detail::result_of(keel_runtime_publish, get(), handles.data(), handles.size(),
                                 keel_bytes(blob.data(), blob.size()));
    }

    uint64_t unpublish(const std::string &name)
    {
        return detail::result_of(keel_runtime_unpublish, get(), name.c_str());
    }

    // The blob of the publication that was opened.
    [[nodiscard]] std::string_view recovered() const
    {
        keel_datum blob{};
        check(keel_runtime_recovered(nullptr, &blob, get()));
        return codec<std::string_view>::decode(blob);
    }

  private:
    static keel_runtime *open(keel_runtime_options &options)
    {
        options.struct_size = sizeof options;
        return detail::result_of(keel_runtime_open, &options);
    }
};

class hold : public detail::unique<keel_hold, keel_hold_close>
{
  public:
    using unique::unique;
    void advance(uint64_t logical, uint64_t physical)
    {
        check(keel_hold_advance(get(), keel_at(logical), keel_at(physical)));
    }
};

// It gathers updates into columns, and passes them on a few thousand at a time. So an update that
// Keel refuses may fail a later call, which drops those that were gathered with it.
template <typename K, typename V> class batcher
{
  public:
    explicit batcher(keel_batcher *handle) : handle_(handle) {}

    void push(const K &key, const V &val, uint64_t time, int64_t diff = 1)
    {
        if (count_ == gathered)
            flush();
        keys_.truncate(count_); // An earlier push may have thrown.
        vals_.truncate(count_);
        keys_.push(key);
        vals_.push(val);
        times_[count_] = time;
        diffs_[count_++] = diff;
    }

    [[nodiscard]] batch<K, V> seal(uint64_t upper)
    {
        return batch<K, V>(detail::result_of(keel_batcher_seal, get(), keel_at(upper)));
    }

    // The C handle, once it has all that was pushed.
    [[nodiscard]] keel_batcher *get()
    {
        flush();
        return handle_.get();
    }

  private:
    static constexpr size_t gathered = 2048;

    void flush()
    {
        if (count_ == 0)
            return;
        keel_updates updates{count_, keys_.lend(), vals_.lend(), times_.data(), {}, {}};
        updates.diffs.i64 = diffs_.data();
        const keel_status status = keel_batcher_push(handle_.get(), &updates);
        if (status != KEEL_E_MEMORY && status != KEEL_E_IO) // These two lose nothing.
            count_ = 0;
        check(status);
    }

    detail::unique<keel_batcher, keel_batcher_close> handle_;
    detail::column<K> keys_;
    detail::column<V> vals_;
    std::vector<uint64_t> times_ = std::vector<uint64_t>(gathered);
    std::vector<int64_t> diffs_ = std::vector<int64_t>(gathered);
    size_t count_ = 0;
};

// An update of the snapshot, with the index of its key, or with the update of the batch that it
// met.
template <typename K, typename V, typename ProbeV = void> class match : public update<K, V>
{
  public:
    match(const keel_matches &matches, size_t row)
        : update<K, V>(matches.updates, row), matches_(&matches), row_(row)
    {
    }

    [[nodiscard]] auto probe() const
    {
        if constexpr (std::is_void_v<ProbeV>)
            return matches_->probe[row_];
        else
            return update<K, ProbeV>(matches_->probes, matches_->probe[row_]);
    }

  private:
    const keel_matches *matches_;
    size_t row_;
};

// Each call starts a join, and gives a range of `match`, which borrows this.
template <typename K, typename V> class join : public detail::unique<keel_join, keel_join_close>
{
    template <typename ProbeV> class steps
    {
      public:
        explicit steps(keel_join *handle) : join_(handle)
        {
            matches_.struct_size = sizeof matches_;
            matches_.more = true;
        }
        size_t next()
        {
            for (matches_.updates.count = 0; matches_.more && matches_.updates.count == 0;)
                check(keel_join_step(&matches_, join_.get(), 0));
            return matches_.updates.count;
        }
        match<K, V, ProbeV> at(size_t row) const { return {matches_, row}; }

      private:
        detail::unique<keel_join, keel_join_stop> join_;
        keel_matches matches_{};
    };

  public:
    using unique::unique;

    template <typename Keys>
    [[nodiscard]] auto keys(const snapshot<K, V> &searched, const Keys &probes,
                            const query<K> &times = {}) &
    {
        keys_.assign(probes);
        check(keel_join_keys(get(), searched.get(), keys_.lend(), keys_.size(),
                             detail::lowered<K>(times).get()));
        return detail::range(steps<void>(get()));
    }

    template <typename ProbeV>
    [[nodiscard]] auto batch(const snapshot<K, V> &searched, const keel::batch<K, ProbeV> &probes,
                             const query<K> &times = {}) &
    {
        check(
            keel_join_batch(get(), searched.get(), probes.get(), detail::lowered<K>(times).get()));
        return detail::range(steps<ProbeV>(get()));
    }

  private:
    detail::column<K> keys_;
};

// Of `options`, the size, name and shape are set here. An empty name is none.
template <typename K, typename V = none>
class spine : public detail::unique<keel_spine, keel_spine_close>
{
  public:
    explicit spine(const runtime &owner, const std::string &name = {},
                   keel_spine_options options = {})
        : unique(detail::result_of(keel_spine_open, owner.get(), complete(options, name)))
    {
    }

    [[nodiscard]] keel::batcher<K, V> batcher() const
    {
        return keel::batcher<K, V>(detail::result_of(keel_batcher_open, get()));
    }
    [[nodiscard]] keel::hold hold(const std::string &name = {}) const
    {
        return keel::hold(detail::result_of(keel_hold_open, get(), name.c_str()));
    }
    [[nodiscard]] keel::snapshot<K, V> snapshot() const
    {
        return keel::snapshot<K, V>(detail::result_of(keel_snapshot_take, get()));
    }
    [[nodiscard]] keel::join<K, V> join() const
    {
        return keel::join<K, V>(detail::result_of(keel_join_open, get()));
    }

    void insert(batch<K, V> next) { hand_over(next, keel_spine_insert(get(), next.get())); }

    // False at the backlog's bound.
    [[nodiscard]] bool try_insert(batch<K, V> next)
    {
        const keel_status status = keel_spine_try_insert(get(), next.get());
        if (status != KEEL_E_WOULD_BLOCK)
            hand_over(next, status);
        return status == KEEL_OK;
    }

    void commit(keel::batcher<K, V> &from, uint64_t upper, keel::hold &moved, uint64_t logical,
                uint64_t physical)
    {
        check(keel_spine_commit(get(), from.get(), keel_at(upper), moved.get(), keel_at(logical),
                                keel_at(physical)));
    }

    void settle() { check(keel_spine_settle(get(), KEEL_FOREVER)); }
    void compact() { check(keel_spine_compact(get())); }
    void raise_key_bound(const K &key)
    {
        check(keel_spine_raise_key_bound(get(), detail::encoded<K>(&key).datum()));
    }
    void drop_range(const std::optional<K> &from, const std::optional<K> &before)
    {
        check(keel_spine_drop_range(get(), detail::encoded<K>(from).optional(),
                                    detail::encoded<K>(before).optional()));
    }

    [[nodiscard]] batch<K, V> decode(std::string_view image) const
    {
        return batch<K, V>(
            detail::result_of(keel_batch_decode, get(), keel_bytes(image.data(), image.size())));
    }

    [[nodiscard]] spine split(const std::optional<K> &from, const std::optional<K> &before,
                              const std::string &name = {}, keel_spine_options options = {})
    {
        return spine(detail::result_of(keel_spine_split, get(), detail::encoded<K>(from).optional(),
                                       detail::encoded<K>(before).optional(),
                                       complete(options, name)));
    }

    // The two are left as they were if it throws.
    [[nodiscard]] static spine concat(spine &&first, spine &&second, const std::string &name = {},
                                      keel_spine_options options = {})
    {
        spine whole(detail::result_of(keel_spine_concat, first.get(), second.get(),
                                      complete(options, name)));
        (void)first.release();
        (void)second.release();
        return whole;
    }

  private:
    explicit spine(keel_spine *handle) : unique(handle) {}

    static const keel_spine_options *complete(keel_spine_options &options, const std::string &name)
    {
        options.struct_size = sizeof options;
        options.name = name.c_str();
        options.shape = {
            codec<K>::kind, codec<V>::kind, codec<K>::size, codec<V>::size, 1, 1, nullptr, 0};
        return &options;
    }

    static void hand_over(batch<K, V> &inserted, keel_status status)
    {
        check(status);
        (void)inserted.release();
    }
};

} // namespace keel

#endif
