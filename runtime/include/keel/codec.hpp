// How C++ types become keys and values. Each sorts in Keel as it does in C++.
//
//     integers, bool, enums, float, double            KEEL_U64
//     std::string, std::string_view                   KEEL_BYTES
//     std::tuple, std::pair, std::optional, __int128  a tuple of <keel/encode.h>
//     keel::none                                      no value
//
// A tuple's fields are numbers and std::string, or std::optional of those, where nothing sorts
// first. keel::descending<T> reverses one. For a struct, name its members:
//
//     template <> struct keel::codec<order> : keel::by_members<&order::day, &order::id> {};
#ifndef KEEL_CODEC_HPP
#define KEEL_CODEC_HPP

#include <keel/encode.h>
#include <keel/error.hpp>

#include <array>
#include <cstring>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>

namespace keel
{

struct none {
};

template <typename T> struct descending {
    T value;
};

// With `kind` KEEL_U64, a codec has `uint64_t encode(T)` and `T decode(uint64_t)`. With bytes, it
// has `void encode(std::string &out, const T &)`, which appends, and `T decode(keel_datum)`.
template <typename T, typename = void> struct codec;

namespace detail
{

__extension__ using int128 = __int128;
__extension__ using uint128 = unsigned __int128;

template <typename T>
constexpr bool is_wide = std::is_same_v<T, int128> || std::is_same_v<T, uint128>;
template <typename T>
constexpr bool is_number = (std::is_arithmetic_v<T> || std::is_enum_v<T>)&&sizeof(T) <= 8;

// One field of a tuple. `size` is 0 if it varies.
template <typename T, typename = void> struct field;

template <typename T> struct field<T, std::enable_if_t<is_number<T>>> {
    static constexpr size_t size = 8;
    static keel_field empty() { return {}; }
    static void set(keel_field &out, T value) { out.u64 = codec<T>::encode(value); }
    static T get(const keel_field &in) { return codec<T>::decode(in.u64); }
};

template <typename T> struct field<T, std::enable_if_t<is_wide<T>>> {
    static constexpr size_t size = 16;
    static keel_field empty()
    {
        return {std::is_same_v<T, int128> ? KEEL_FIELD_I128 : KEEL_FIELD_U128, false, {}};
    }
    static void set(keel_field &out, const T &value) { out.bytes = {&value, {size}}; }
    static T get(const keel_field &in)
    {
        T value;
        std::memcpy(&value, in.bytes.data, size);
        return value;
    }
};

template <> struct field<std::string> {
    static constexpr size_t size = 0;
    static keel_field empty() { return {KEEL_FIELD_BYTES, false, {}}; }
    static void set(keel_field &out, const std::string &value)
    {
        out.bytes = {value.data(), {value.size()}};
    }
    static std::string get(const keel_field &in)
    {
        return {static_cast<const char *>(in.bytes.data), in.bytes.size};
    }
};

template <typename T> struct field<std::optional<T>> {
    static constexpr size_t size = field<T>::size == 0 ? 0 : field<T>::size + 1;
    static keel_field empty()
    {
        keel_field made = field<T>::empty();
        made.kind = keel_field_kind(made.kind | KEEL_FIELD_NULLS_FIRST);
        return made;
    }
    static void set(keel_field &out, const std::optional<T> &value)
    {
        if (value)
            field<T>::set(out, *value);
        else
            out.kind = keel_field_kind(out.kind | KEEL_FIELD_IS_NULL);
    }
    static std::optional<T> get(const keel_field &in)
    {
        return in.kind & KEEL_FIELD_IS_NULL ? std::nullopt : std::optional<T>(field<T>::get(in));
    }
};

template <typename T> struct field<descending<T>> {
    static constexpr size_t size = field<T>::size;
    static keel_field empty()
    {
        keel_field made = field<T>::empty();
        made.descending = !made.descending;
        if (made.kind & (KEEL_FIELD_NULLS_FIRST | KEEL_FIELD_NULLS_LAST))
            made.kind = keel_field_kind(made.kind ^ KEEL_FIELD_NULLS_FIRST ^ KEEL_FIELD_NULLS_LAST);
        return made;
    }
    static void set(keel_field &out, const descending<T> &value)
    {
        field<T>::set(out, value.value);
    }
    static descending<T> get(const keel_field &in) { return {field<T>::get(in)}; }
};

template <typename... Ts> struct fields {
    static constexpr bool is_fixed = ((field<Ts>::size != 0) && ...);
    static constexpr keel_kind kind = is_fixed ? KEEL_FIXED : KEEL_BYTES;
    static constexpr size_t size = is_fixed ? (field<Ts>::size + ...) : 0;

    static void write(std::string &out, const Ts &...values)
    {
        std::array<keel_field, sizeof...(Ts)> all{field<Ts>::empty()...};
        size_t next = 0;
        (field<Ts>::set(all[next++], values), ...);
        size_t most = size;
        for (size_t i = 0; !is_fixed && i < all.size(); i++)
            most += 17 + ((all[i].kind & 0xff) == KEEL_FIELD_BYTES ? 2 * all[i].bytes.size : 0);
        const size_t start = out.size();
        out.resize(start + most);
        keel_datum tuple{};
        check(keel_encode_tuple(&tuple, &out[start], most, all.data(), all.size()));
        out.resize(start + tuple.size);
    }

    template <typename Make> static auto read(keel_datum tuple, Make make)
    {
        std::array<keel_field, sizeof...(Ts)> all{field<Ts>::empty()...};
        std::conditional_t<is_fixed, std::array<char, size>, std::string> buffer;
        if constexpr (!is_fixed)
            buffer.resize(tuple.size);
        check(keel_decode_tuple(all.data(), all.size(), buffer.data(), buffer.size(), tuple));
        return std::apply([&](const auto &...each) { return make(field<Ts>::get(each)...); }, all);
    }
};

template <typename Whole, typename... Ts> struct by_position : fields<Ts...> {
    static void encode(std::string &out, const Whole &whole)
    {
        std::apply([&](const Ts &...values) { fields<Ts...>::write(out, values...); }, whole);
    }
    static Whole decode(keel_datum tuple)
    {
        return fields<Ts...>::read(tuple, [](Ts... values) { return Whole(std::move(values)...); });
    }
};

template <typename T> struct lone_field : fields<T> {
    static void encode(std::string &out, const T &value) { fields<T>::write(out, value); }
    static T decode(keel_datum tuple)
    {
        return fields<T>::read(tuple, [](T value) { return value; });
    }
};

template <typename Whole, typename T> T member_type(T Whole::*);
template <typename Whole, typename T, typename... Rest> Whole owner_type(T Whole::*, Rest...);

template <typename T> struct as_bytes {
    static constexpr keel_kind kind = KEEL_BYTES;
    static constexpr size_t size = 0;
    static void encode(std::string &out, const T &value) { out.append(value); }
    static T decode(keel_datum bytes)
    {
        return {static_cast<const char *>(bytes.data), bytes.size};
    }
};

} // namespace detail

template <typename T> struct codec<T, std::enable_if_t<detail::is_number<T>>> {
    static constexpr keel_kind kind = KEEL_U64;
    static constexpr size_t size = 0;
    static constexpr uint64_t sign = std::is_signed_v<T> ? uint64_t(1) << 63 : 0;

    static uint64_t encode(T value)
    {
        if constexpr (std::is_enum_v<T>)
            return codec<std::underlying_type_t<T>>::encode(std::underlying_type_t<T>(value));
        else if constexpr (std::is_floating_point_v<T>)
            return keel_encode_f64(value);
        else
            return uint64_t(value) ^ sign; // As keel_encode_i64() does.
    }
    static T decode(uint64_t code)
    {
        if constexpr (std::is_enum_v<T>)
            return T(codec<std::underlying_type_t<T>>::decode(code));
        else if constexpr (std::is_floating_point_v<T>)
            return T(keel_decode_f64(code));
        else
            return T(code ^ sign);
    }
};

template <> struct codec<none> {
    static constexpr keel_kind kind = KEEL_NONE;
    static constexpr size_t size = 0;
};

// A view that is read from Keel borrows its bytes; <keel/read.h> says for how long.
template <> struct codec<std::string_view> : detail::as_bytes<std::string_view> {
};
template <> struct codec<std::string> : detail::as_bytes<std::string> {
};
template <typename... Ts>
struct codec<std::tuple<Ts...>> : detail::by_position<std::tuple<Ts...>, Ts...> {
};
template <typename A, typename B>
struct codec<std::pair<A, B>> : detail::by_position<std::pair<A, B>, A, B> {
};
template <typename T> struct codec<std::optional<T>> : detail::lone_field<std::optional<T>> {
};
template <typename T> struct codec<descending<T>> : detail::lone_field<descending<T>> {
};
template <typename T>
struct codec<T, std::enable_if_t<detail::is_wide<T>>> : detail::lone_field<T> {
};

template <auto... Members>
struct by_members : detail::fields<decltype(detail::member_type(Members))...> {
    using whole = decltype(detail::owner_type(Members...));

    static void encode(std::string &out, const whole &value)
    {
        by_members::write(out, value.*Members...);
    }
    static whole decode(keel_datum tuple)
    {
        return by_members::read(tuple, [](auto... values) {
            whole made{};
            ((made.*Members = std::move(values)), ...);
            return made;
        });
    }
};

} // namespace keel

#endif
