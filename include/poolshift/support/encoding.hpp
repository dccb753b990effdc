#pragma once

// These functions convert between bytes and text.

#include <string>
#include <string_view>

namespace poolshift {

/// Returns a file's text as UTF-8. Honours a byte order mark, because PowerShell and a
/// spreadsheet's "Unicode text" write UTF-16. Bytes that cannot be decoded become `undecodable`.
std::string decode_text(std::string_view bytes);
inline constexpr std::string_view undecodable = "\ufffd";

std::string to_base64(std::string_view bytes);
/// Ignores white space.
std::string from_base64(std::string_view text);

/// Returns 32 hexadecimal digits. The digest tells texts apart, but is no defence against forgery.
std::string digest_of(std::string_view text);

}  // namespace poolshift
