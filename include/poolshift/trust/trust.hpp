#pragma once

// Keys and certificates, all as PEM text. A certificate's CN is its holder's name, and its OU
// the role.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "poolshift/model/peer.hpp"

// OpenSSL's X509.
struct x509_st;

namespace poolshift::trust {

inline constexpr Millis default_lifetime = std::chrono::days(90);

struct Authority {
    std::string certificate{};
    std::string key{};
    /// Its key, signed by the authority that it has replaced. It follows each certificate that this
    /// one issues, so that those who trust only the earlier one accept them too.
    std::optional<std::string> link{};
    /// That one's certificate, for as long as it is still trusted.
    std::optional<std::string> previous{};

    /// The content of a ca.pem.
    std::string trusted() const { return certificate + previous.value_or(""); }
    /// Nothing while it is the fleet's first, which leaves each ca.pem to its owner.
    std::optional<std::string> announced() const {
        return link ? std::optional(trusted()) : std::nullopt;
    }
};
POOLSHIFT_FIELDS(Authority, certificate, key, link, previous)

struct Grant {
    std::string name{};
    Role role = Role::joining;
    /// Names and addresses, for clients such as curl that check them.
    std::vector<std::string> hosts{};
    Millis lifetime = default_lifetime;
    /// Otherwise its start is set back, to allow for clock skew.
    Time not_before{};
};

std::string new_key();
std::string public_part(const std::string& key);
Authority new_authority(Time now);
Authority successor_of(const Authority& old, Time now);
/// What the certificates that it issues have as their `issuer`.
std::string key_id(const Authority& authority);
std::string issue(const Authority& authority, const Grant& grant, const std::string& public_key,
                  Time now);
/// These two throw `untrusted` if the certificate has no name or no role.
Peer describe(const std::string& certificate);
Peer describe(const x509_st& certificate);
/// A name must fit into a certificate, and be safe as a word of a command.
void check_member_name(std::string_view name);

/// The files ca.pem, cert.pem and key.pem of one folder.
struct Identity {
    std::string authority{};
    std::string certificate{};
    std::string key{};

    bool operator==(const Identity&) const = default;
};

Identity load_identity(const std::filesystem::path& folder);
/// Writes the files that differ. Root gives them to the owner of the folder's parent.
void save_identity(const std::filesystem::path& folder, const Identity& identity);

}  // namespace poolshift::trust
