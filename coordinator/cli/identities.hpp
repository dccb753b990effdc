#pragma once

#include "coordinator/cli/session.hpp"
#include "coordinator/records/fleet.hpp"

namespace poolshift::cli {

Enrolled enrolled(const std::filesystem::path& folder, const std::string& certificate);
/// Prints a line for each identity, after `text`.
int print_identities(const Session& session, const EnrolledList& list, std::string text = {});

}  // namespace poolshift::cli
