#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace poolshift {

std::string_view trim(std::string_view text);
/// Changes only ASCII letters.
std::string lower_case(std::string text);
/// Splits at each character of `separators`, and keeps empty parts.
std::vector<std::string> split(std::string_view text, std::string_view separators);
/// Returns the lines trimmed, and leaves out blank ones.
std::vector<std::string_view> lines_of(std::string_view text);
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");
/// Returns whether the text is not empty, and has only ASCII letters, digits and `marks`.
bool is_plain(std::string_view text, std::string_view marks);
/// Replaces control characters and invalid UTF-8 by \xNN, for terminals and logs.
std::string printable(std::string_view text);
/// Quotes a word for a command that the user will paste into a shell, if it needs that.
std::string shell_word(std::string_view text);

}  // namespace poolshift
