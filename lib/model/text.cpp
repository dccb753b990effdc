#include "poolshift/model/text.hpp"

#include <fmt/core.h>
#include <iconv.h>
#include <xxhash.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>

#include "poolshift/model/error.hpp"
#include "poolshift/model/handle.hpp"

namespace poolshift {
namespace {

using Units = std::map<std::string_view, double>;

std::optional<std::uint64_t> parse_quantity(std::string_view text, const Units& units) {
    text = trim(text);
    double number = 0;
    const char* end = text.data() + text.size();
    const auto [rest, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
    if (error != std::errc()) return std::nullopt;
    std::string unit(trim({rest, end}));
    for (char& letter : unit) letter = char(std::tolower(static_cast<unsigned char>(letter)));
    if (number == 0 && unit.empty()) return 0;
    const auto factor = units.find(unit);
    if (factor == units.end()) return std::nullopt;
    const double value = number * factor->second;
    constexpr double largest = 1e15;
    if (!std::isfinite(value) || value < 0 || value > largest) return std::nullopt;
    return std::llround(value);
}

/// The length of the printable UTF-8 character at the front, or zero.
std::size_t printable_length(std::string_view text) {
    const auto byte = [&](std::size_t index) { return static_cast<unsigned char>(text[index]); };
    const unsigned lead = byte(0);
    if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
    if (lead < 0xc2 || lead > 0xf4) return 0;
    const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (text.size() < length) return 0;
    unsigned point = lead & (0xffU >> (length + 1));
    for (std::size_t index = 1; index < length; ++index) {
        if ((byte(index) & 0xc0U) != 0x80) return 0;
        point = point << 6U | (byte(index) & 0x3fU);
    }
    const unsigned lowest = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
    const bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point >= lowest && point <= 0x10ffff && !surrogate ? length : 0;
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

std::string lower_case(std::string text) {
    for (char& letter : text) letter = char(std::tolower(static_cast<unsigned char>(letter)));
    return text;
}

std::string_view without_bom(std::string_view text) {
    constexpr std::string_view mark = "\xef\xbb\xbf";
    return text.starts_with(mark) ? text.substr(mark.size()) : text;
}

std::string as_utf8(std::string_view bytes) {
    if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff"))
        return std::string(without_bom(bytes));
    const Handle<iconv_t, iconv_close> converter(iconv_open("UTF-8", "UTF-16"));
    std::string from(bytes);
    std::string text(2 * bytes.size(), '\0');
    char* in = from.data();
    char* out = text.data();
    auto in_left = from.size();
    auto out_left = text.size();
    if (iconv(converter.get(), &in, &in_left, &out, &out_left) != 0)
        throw Error(code::bad_request, "the file begins like UTF-16, and is not valid UTF-16");
    text.resize(text.size() - out_left);
    return text;
}

std::vector<std::string_view> lines_of(std::string_view text) {
    std::vector<std::string_view> lines;
    for (text = without_bom(text); !text.empty();) {
        const auto end = std::min(text.find_first_of("\r\n"), text.size());
        if (const auto line = trim(text.substr(0, end)); !line.empty()) lines.push_back(line);
        text.remove_prefix(std::min(end + 1, text.size()));
    }
    return lines;
}

std::string digest_of(std::string_view text) {
    const auto digest = XXH3_128bits(text.data(), text.size());
    return fmt::format("{:016x}{:016x}", digest.high64, digest.low64);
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

std::string_view trim(std::string_view text) {
    constexpr std::string_view blank = " \t\r\n";
    const auto first = text.find_first_not_of(blank);
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(blank) - first + 1);
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
    std::string joined;
    for (const auto& part : parts) {
        if (&part != parts.data()) joined += separator;
        joined += part;
    }
    return joined;
}

std::string printable(std::string_view text) {
    std::string result;
    while (!text.empty()) {
        const std::size_t length = printable_length(text);
        if (length > 0) {
            result += text.substr(0, length);
        } else {
            result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
        }
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return result;
}

std::string shell_word(std::string_view text) {
    const auto plain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 ||
               std::string_view("/._-:@=+").find(char(letter)) != std::string_view::npos;
    };
    if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
    std::string quoted = "'";
    for (const char letter : text) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
    return quoted + "'";
}

}  // namespace poolshift
