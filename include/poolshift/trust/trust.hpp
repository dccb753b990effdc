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
};
POOLSHIFT_FIELDS(Authority, certificate, key)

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
