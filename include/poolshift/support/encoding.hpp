#pragma once

// Between bytes and text.

#include <string>
#include <string_view>

namespace poolshift {

/// A file's text as UTF-8. It honours a byte order mark: PowerShell and a spreadsheet's "Unicode
/// text" write UTF-16. Bytes that cannot be decoded become `undecodable`.
std::string decode_text(std::string_view bytes);
inline constexpr std::string_view undecodable = "\ufffd";

std::string to_base64(std::string_view bytes);
/// Passes over white space.
std::string from_base64(std::string_view text);

/// 32 hexadecimal digits. It tells texts apart, and is no defence against forgery.
std::string digest_of(std::string_view text);

}  // namespace poolshift
