// Failures, in C++. A call that fails throws, and has changed nothing.
#ifndef KEEL_ERROR_HPP
#define KEEL_ERROR_HPP

#include <keel/status.h>

#include <exception>
#include <stdexcept>
#include <string>

namespace keel
{

class error : public std::runtime_error
{
  public:
    explicit error(keel_status status) : std::runtime_error(keel_error_message()), status_(status)
    {
    }
    [[nodiscard]] keel_status status() const noexcept { return status_; }

  private:
    keel_status status_;
};

namespace detail
{

[[noreturn, gnu::cold, gnu::noinline]] inline void fail(keel_status status)
{
    throw error(status);
}

} // namespace detail

// For any call of the C interface.
inline void check(keel_status status)
{
    if (status != KEEL_OK)
        detail::fail(status);
}

namespace detail
{

// A function that Keel calls back. What it throws waits until Keel has returned, and it is not
// called again.
template <typename Function> class callback
{
  public:
    explicit callback(Function function) : function_(std::move(function)) {}

    template <typename... Arguments>
    static bool call(void *context, Arguments... arguments) noexcept
    {
        auto &self = *static_cast<callback *>(context);
        try {
            if (!self.thrown_)
                self.function_(arguments...);
        } catch (...) {
            self.thrown_ = std::current_exception();
        }
        return !self.thrown_;
    }

    template <typename... Arguments> static void run(void *context, Arguments... arguments) noexcept
    {
        call(context, arguments...);
    }

    void finish(keel_status status) const
    {
        if (thrown_)
            std::rethrow_exception(thrown_);
        check(status);
    }

  private:
    Function function_;
    std::exception_ptr thrown_;
};

} // namespace detail
} // namespace keel

#endif
