#include "coordinator/cli/identities.hpp"

#include <fmt/core.h>

#include "poolshift/support/text.hpp"

namespace poolshift::cli {

Enrolled enrolled(const std::filesystem::path& folder, const std::string& certificate) {
    const auto peer = trust::describe(certificate);
    return {peer.name, peer.role, folder, peer.expires};
}

int print_identities(const Session& session, const EnrolledList& list, std::string text) {
    for (const auto& one : list.identities) {
        text += fmt::format("{} is enrolled as {} until {}, in {}\n", one.name, name_of(one.role),
                            to_string(one.expires), printable(one.folder));
    }
    session.print(encode(list), text);
    return done;
}

}  // namespace poolshift::cli
