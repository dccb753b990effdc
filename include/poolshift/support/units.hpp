#pragma once

// Sizes, durations and counts, as people type and read them.

#include <cstdint>

#include "poolshift/support/time.hpp"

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
/// Throws unless it is a whole number in that range. `what` names it in the message.
std::size_t parse_count(std::string_view what, std::string_view text, std::size_t least,
                        std::size_t most);

std::string format_duration(Millis duration);
std::string format_size(std::uint64_t bytes);

}  // namespace poolshift
