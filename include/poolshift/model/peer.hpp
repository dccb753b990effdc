#pragma once

#include <string>
#include <vector>

#include "poolshift/support/fields.hpp"
#include "poolshift/support/time.hpp"

namespace poolshift {

/// `joining` is the role of a token, which can only be exchanged for a certificate.
BOOST_DEFINE_ENUM_CLASS(Role, coordinator, agent, admin, read_only, workflow, joining, operator_)

constexpr bool is_member(Role role) { return role == Role::coordinator || role == Role::agent; }

/// What a certificate says of its holder.
struct Peer {
    std::string name{};
    Role role = Role::joining;
    /// This is a digest of the public key.
    std::string key{};
    Time issued{};
    Time expires{};
    /// This is the id of the key that signed the certificate.
    std::string issuer{};

    /// Returns true once two thirds of the certificate's life have passed.
    bool due_for_renewal(Time now) const { return now >= expires - (expires - issued) / 3; }
};

/// Refuses the certificates that were issued to `name` until `at`.
struct Revocation {
    std::string name{};
    Time at{};
    /// The name has joined again with this key. A certificate's start is set back to allow for
    /// clock skew, so the date alone would not tell a new certificate from a revoked one.
    std::string rejoined{};
    /// The name is known never to have been a coordinator's, so agents need not be told.
    bool only_agent = false;
};
POOLSHIFT_FIELDS(Revocation, name, at, rejoined, only_agent)

/// Throws `forbidden` if the peer has been removed from the fleet.
void require_unrevoked(const Peer& peer, const std::vector<Revocation>& revoked);
/// Throws `forbidden` unless the peer has one of the roles.
void require_role(const Peer& peer, const std::vector<Role>& roles);

}  // namespace poolshift
