// A host in C++. It prints 3.
#include <keel/keel.h>

#include <iostream>
#include <memory>
#include <stdexcept>
#include <vector>

static void check(keel_status status)
{
    if (status != KEEL_OK)
        throw std::runtime_error(keel_error_message());
}

// Calls a function whose first parameter receives a handle, and gives the handle an owner.
template <typename T, typename... Parameters, typename... Arguments>
static std::unique_ptr<T, void (*)(T *)> own(keel_status (*open)(T **, Parameters...),
                                             void (*release)(T *), Arguments... arguments)
{
    T *handle = nullptr;
    check(open(&handle, arguments...));
    return {handle, release};
}

static int64_t count_first_key(const std::vector<uint64_t> &keys)
{
    keel_runtime_options options = {KEEL_RUNTIME_DEFAULTS};
    options.workers = 1;
    auto runtime = own(keel_runtime_open, keel_runtime_close, &options);
    auto spine = own(keel_spine_open, keel_spine_close, runtime.get(), nullptr);
    auto batcher = own(keel_batcher_open, keel_batcher_close, spine.get());

    keel_updates updates = {};
    updates.count = keys.size();
    updates.keys.u64 = updates.vals.u64 = keys.data();
    check(keel_batcher_push(batcher.get(), &updates));
    auto batch = own(keel_batcher_seal, keel_batch_release, batcher.get(), keel_at(1));
    auto cursor = own(keel_cursor_open_batch, keel_cursor_close, batch.get(), nullptr);
    int64_t count = 0;
    check(keel_cursor_count(&count, cursor.get(), keel_tick(0)));
    return count;
}

int main()
{
    try {
        std::cout << count_first_key({7, 9, 7, 7}) << '\n';
    } catch (const std::exception &error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
