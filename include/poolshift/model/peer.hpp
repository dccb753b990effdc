#pragma once

#include <string>
#include <vector>

#include "poolshift/support/fields.hpp"
#include "poolshift/support/time.hpp"

namespace poolshift {

/// `joining` is the role of a token, which can do nothing but be exchanged.
BOOST_DEFINE_ENUM_CLASS(Role, coordinator, agent, admin, read_only, workflow, joining)

constexpr bool is_member(Role role) { return role == Role::coordinator || role == Role::agent; }

/// What a certificate says of its holder.
struct Peer {
    std::string name{};
    Role role = Role::joining;
    /// A digest of the public key.
    std::string key{};
    Time issued{};
    Time expires{};
    /// The id of the key that signed it.
    std::string issuer{};

    /// From two thirds of its life on.
    bool due_for_renewal(Time now) const { return now >= expires - (expires - issued) / 3; }
};

/// A name whose certificates, as issued until then, are refused.
struct Revocation {
    std::string name{};
    Time at{};
    /// The key with which it has joined again. A certificate's start is set back to allow for
    /// clock skew, so its date alone would not tell.
    std::string rejoined{};
    /// Known never to have been a coordinator, so agents need not hear of it.
    bool only_agent = false;
};
POOLSHIFT_FIELDS(Revocation, name, at, rejoined, only_agent)

/// Throws `forbidden` if the peer has been removed from the fleet.
void require_unrevoked(const Peer& peer, const std::vector<Revocation>& revoked);
/// Throws `forbidden` unless the peer has one of the roles.
void require_role(const Peer& peer, const std::vector<Role>& roles);

}  // namespace poolshift
