#include "coordinator/records/fleet.hpp"

#include <fmt/core.h>

#include "poolshift/model/codec.hpp"
#include "poolshift/support/encoding.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/trust/trust.hpp"

namespace poolshift {

Token parse_token(std::string_view bytes) {
    const auto decoded = decode_text(bytes);
    const auto text = trim(decoded);
    try {
        if (text.starts_with(token_prefix)) {
            auto token = decode<Token>(from_base64(text.substr(token_prefix.size())));
            trust::describe(token.certificate);
            return token;
        }
    } catch (const Error& /*it would quote the secret*/) {
        throw Error(code::bad_request, "the token is damaged or cut short", "Copy all of it.");
    }
    throw Error(code::bad_request, fmt::format("a token begins with '{}'", token_prefix),
                "Make one with `poolshift token`.");
}

}  // namespace poolshift
