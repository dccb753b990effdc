#pragma once

// The API says in these types who has asked for what. The fields are a contract with users'
// programs.

#include "poolshift/model/peer.hpp"

namespace poolshift {

/// This request header has the text of `--note`, percent-encoded.
inline constexpr auto note_header = "poolshift-note";
inline constexpr std::size_t max_note_bytes = 500;

/// An event stays `begun` if its leader died, so that the outcome is unknown.
BOOST_DEFINE_ENUM_CLASS(EventOutcome, begun, done, refused, failed)

/// Records one request for a change.
struct LoggedEvent {
    std::string id{};
    Time at{};
    std::string by{};
    Role role = Role::admin;
    std::string what{};
    /// This is the job or the member, if the request is about one.
    std::string subject{};
    /// These are the first 2,000 bytes of the request's body.
    std::string request{};
    std::string note{};
    EventOutcome outcome = EventOutcome::begun;
    std::string result{};
};
POOLSHIFT_FIELDS(LoggedEvent, id, at, by, role, what, subject, request, note, outcome, result)

struct EventList {
    /// The newest comes first.
    std::vector<LoggedEvent> events{};
    std::optional<std::string> next{};
};
POOLSHIFT_FIELDS(EventList, events, next)

/// Describes an identity that is no member's, by its newest certificate that a leader has seen.
struct User {
    std::string name{};
    Role role = Role::admin;
    Time expires{};
};
POOLSHIFT_FIELDS(User, name, role, expires)

struct UserList {
    std::vector<User> users{};
};
POOLSHIFT_FIELDS(UserList, users)

}  // namespace poolshift
