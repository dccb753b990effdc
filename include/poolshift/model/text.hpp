#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "poolshift/model/time.hpp"

namespace poolshift {

inline constexpr std::uint64_t kib = 1024;
inline constexpr std::uint64_t mib = kib * kib;
inline constexpr std::uint64_t gib = kib * mib;
inline constexpr std::uint64_t tib = kib * gib;

/// "500ms", "1.5s", "10m", "2h", "7d". A bare number other than 0, and "1M", are refused as
/// ambiguous.
Millis parse_duration(std::string_view text);
/// "4096", "64K", "100M", "100MiB/s", "1.5G": powers of 1024. "100Mb" is refused as ambiguous.
std::uint64_t parse_size(std::string_view text);

std::string format_duration(Millis duration);
std::string format_size(std::uint64_t bytes);

std::string_view trim(std::string_view text);
/// Of ASCII letters.
std::string lower_case(std::string text);
std::string_view without_bom(std::string_view text);
/// Honours a byte order mark: PowerShell and a spreadsheet's "Unicode text" write UTF-16.
std::string as_utf8(std::string_view bytes);
/// Trimmed, without a byte order mark or blank lines.
std::vector<std::string_view> lines_of(std::string_view text);
/// 32 hexadecimal digits. It tells texts apart, and is no defence against forgery.
std::string digest_of(std::string_view text);
/// Throws unless it is a whole number in that range. `what` names it in the message.
std::size_t parse_count(std::string_view what, std::string_view text, std::size_t least,
                        std::size_t most);
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");
/// Replaces control characters and invalid UTF-8 by \xNN, for terminals and logs.
std::string printable(std::string_view text);
/// Quotes a word for a command that the user will paste into a shell, if it needs that.
std::string shell_word(std::string_view text);

}  // namespace poolshift
