#include "poolshift/support/encoding.hpp"

#include <fmt/core.h>
#include <openssl/evp.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>
#include <xxhash.h>

#include <algorithm>
#include <vector>

#include "poolshift/support/error.hpp"

namespace poolshift {

std::string decode_text(std::string_view bytes) {
    const auto size = std::int32_t(bytes.size());
    std::int32_t mark = 0;
    UErrorCode status = U_ZERO_ERROR;
    const char* marked = ucnv_detectUnicodeSignature(bytes.data(), size, &mark, &status);
    std::string text;
    return icu::UnicodeString(bytes.data() + mark, size - mark, mark > 0 ? marked : "UTF-8")
        .toUTF8String(text);
}

std::string to_base64(std::string_view bytes) {
    std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
    text.resize(std::size_t(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                                            reinterpret_cast<const unsigned char*>(bytes.data()),
                                            int(bytes.size()))));
    return text;
}

std::string from_base64(std::string_view text) {
    std::vector<unsigned char> letters(text.begin(), text.end());
    std::erase_if(letters, [](unsigned char letter) { return std::isspace(letter) != 0; });
    std::vector<unsigned char> bytes(letters.size());
    const int length =
        letters.empty() ? 0 : EVP_DecodeBlock(bytes.data(), letters.data(), int(letters.size()));
    const auto padding = std::ranges::count(letters, '=');
    if (length < padding) throw Error(code::bad_request, "it is not base64");
    return {bytes.begin(), bytes.begin() + length - padding};
}

std::string digest_of(std::string_view text) {
    const auto digest = XXH3_128bits(text.data(), text.size());
    return fmt::format("{:016x}{:016x}", digest.high64, digest.low64);
}

}  // namespace poolshift
