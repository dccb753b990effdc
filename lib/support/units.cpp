#include "poolshift/support/units.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <map>

#include "poolshift/support/error.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

using Units = std::map<std::string_view, double>;

std::optional<std::uint64_t> parse_quantity(std::string_view text, const Units& units) {
    text = trim(text);
    double number = 0;
    const char* end = text.data() + text.size();
    const auto [rest, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
    if (error != std::errc()) return std::nullopt;
    const auto unit = lower_case(std::string(trim({rest, end})));
    if (number == 0 && unit.empty()) return 0;
    const auto factor = units.find(unit);
    if (factor == units.end()) return std::nullopt;
    const double value = number * factor->second;
    constexpr double largest = 1e15;
    if (!std::isfinite(value) || value < 0 || value > largest) return std::nullopt;
    return std::llround(value);
}

}  // namespace

Millis parse_duration(std::string_view text) {
    static const Units units{{"ms", 1},     {"s", 1e3},    {"m", 60e3},
                             {"min", 60e3}, {"h", 3600e3}, {"d", 86400e3}};
    if (const auto value = parse_quantity(text, units)) {
        if (!trim(text).ends_with('M')) return Millis(*value);
        throw Error(code::bad_request, fmt::format("'{}' could mean minutes or months", text),
                    "Write m for minutes, and a month as 30d.");
    }
    throw Error(code::bad_request, fmt::format("'{}' is not a duration", text),
                "Give a number and a unit, such as 500ms, 2s, 10m, 1h or 7d.");
}

std::uint64_t parse_size(std::string_view text) {
    static const Units units{{"", 1},      {"b", 1},    {"k", kib},   {"kb", kib}, {"kib", kib},
                             {"m", mib},   {"mb", mib}, {"mib", mib}, {"g", gib},  {"gb", gib},
                             {"gib", gib}, {"t", tib},  {"tb", tib},  {"tib", tib}};
    std::string_view amount = trim(text);
    if (amount.ends_with("/s")) amount.remove_suffix(2);
    if (const auto value = parse_quantity(amount, units)) {
        if (amount.size() < 2 || amount.back() != 'b' ||
            std::isupper(static_cast<unsigned char>(amount[amount.size() - 2])) == 0)
            return *value;
        throw Error(code::bad_request, fmt::format("'{}' could mean bits or bytes", text),
                    "Give it in bytes, such as 100M or 100MB.");
    }
    throw Error(code::bad_request, fmt::format("'{}' is not a number of bytes", text),
                "Give a number and an optional unit, such as 512K, 100M or 1G.");
}

std::string format_duration(Millis duration) {
    const auto ms = duration.count();
    const auto seconds = ms / 1000;
    if (seconds < 1) return fmt::format("{}ms", ms);
    if (seconds < 60) return fmt::format("{:.3g}s", double(ms) / 1000);
    if (seconds < 3600) return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
    if (seconds < 86400) return fmt::format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
    return fmt::format("{}d{:02}h", seconds / 86400, seconds / 3600 % 24);
}

std::string format_size(std::uint64_t bytes) {
    for (const auto& [size, unit] :
         {std::pair{tib, "TiB"}, {gib, "GiB"}, {mib, "MiB"}, {kib, "KiB"}}) {
        if (bytes >= size) return fmt::format("{:.1f} {}", double(bytes) / double(size), unit);
    }
    return fmt::format("{} B", bytes);
}

std::size_t parse_count(std::string_view what, std::string_view text, std::size_t least,
                        std::size_t most) {
    std::size_t value = 0;
    const char* end = text.data() + text.size();
    const auto [rest, error] = std::from_chars(text.data(), end, value);
    if (error == std::errc() && rest == end && least <= value && value <= most) return value;
    throw Error(code::bad_request,
                fmt::format("{} must be a whole number from {} to {}", what, least, most));
}

}  // namespace poolshift
