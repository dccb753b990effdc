#include "poolshift/support/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unicode/utf8.h>

#include <boost/algorithm/string.hpp>

namespace poolshift {

std::string lower_case(std::string text) {
    boost::to_lower(text);
    return text;
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
    std::vector<std::string> parts;
    return boost::split(parts, text, boost::is_any_of(separators));
}

std::vector<std::string_view> lines_of(std::string_view text) {
    std::vector<std::string_view> lines;
    while (!text.empty()) {
        const auto end = std::min(text.find_first_of("\r\n"), text.size());
        if (const auto line = trim(text.substr(0, end)); !line.empty()) lines.push_back(line);
        text.remove_prefix(std::min(end + 1, text.size()));
    }
    return lines;
}

std::string_view trim(std::string_view text) {
    return boost::trim_copy_if(text, boost::is_any_of(" \t\r\n"));
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
    return fmt::to_string(fmt::join(parts, separator));
}

bool is_plain(std::string_view text, std::string_view marks) {
    return !text.empty() && boost::all(text, boost::is_alnum() || boost::is_any_of(marks));
}

std::string printable(std::string_view text) {
    std::string result;
    for (std::size_t end = 0; end < text.size();) {
        const std::size_t start = end;
        UChar32 letter = 0;
        // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): inside ICU's macro
        U8_NEXT(reinterpret_cast<const std::uint8_t*>(text.data()), end, text.size(), letter);
        const bool shown = letter >= 0xa0 || (letter >= ' ' && letter <= '~');
        for (const char byte : text.substr(start, end - start))
            result += shown ? std::string(1, byte) : fmt::format("\\x{:02x}", std::uint8_t(byte));
    }
    return result;
}

std::string shell_word(std::string_view text) {
    if (is_plain(text, "/._-:@=+")) return std::string(text);
    return "'" + boost::replace_all_copy(std::string(text), "'", "'\\''") + "'";
}

}  // namespace poolshift
