#pragma once

// Keys and certificates are all PEM text. A certificate's CN is its holder's name, and its OU is
// the role.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "poolshift/model/peer.hpp"

// This is OpenSSL's X509.
struct x509_st;

namespace poolshift::trust {

inline constexpr Millis default_lifetime = std::chrono::days(90);

struct Authority {
    std::string certificate{};
    /// From level 3 on, the key is empty in the journal: see `save_key`.
    std::string key{};
    /// The link is this authority's key, signed by the authority that it replaced. It follows each
    /// issued certificate, so that peers who trust only the earlier authority accept that too.
    std::optional<std::string> link{};
    /// This is the replaced authority's certificate, for as long as it is still trusted.
    std::optional<std::string> previous{};

    /// Returns the content of a ca.pem.
    std::string trusted() const { return certificate + previous.value_or(""); }
    /// Returns nothing for the fleet's first authority, which leaves each ca.pem to its owner.
    std::optional<std::string> announced() const {
        return link ? std::optional(trusted()) : std::nullopt;
    }
};
POOLSHIFT_FIELDS(Authority, certificate, key, link, previous)

struct Grant {
    std::string name{};
    Role role = Role::joining;
    /// The certificate has these host names and addresses, for clients like curl that check them.
    std::vector<std::string> hosts{};
    Millis lifetime = default_lifetime;
    /// The certificate's start is set back to allow for clock skew, but never before this time.
    Time not_before{};
};

std::string new_key();
std::string public_part(const std::string& key);
Authority new_authority(Time now);
Authority successor_of(const Authority& old, Time now);
/// Returns the `issuer` of the certificates that the authority issues.
std::string key_id(const Authority& authority);
/// Returns whether the authority's key is the one that its certificate names.
bool has_own_key(const Authority& authority);
std::string issue(const Authority& authority, const Grant& grant, const std::string& public_key,
                  Time now);
/// These two throw `untrusted` if the certificate has no name or no role.
Peer describe(const std::string& certificate);
Peer describe(const x509_st& certificate);
/// Throws unless the name fits into a certificate, and is safe as a word of a command.
void check_member_name(std::string_view name);

/// The files ca.pem, cert.pem and key.pem of one folder.
struct Identity {
    std::string authority{};
    std::string certificate{};
    std::string key{};

    bool operator==(const Identity&) const = default;
};

Identity load_identity(const std::filesystem::path& folder);
/// Writes the files that differ. When run as root, gives them to the owner of the folder's parent.
void save_identity(const std::filesystem::path& folder, const Identity& identity);

/// Stores the authority's key in the folder of a coordinator's identity. Any Ceph user with an
/// unrestricted `profile rbd` could read it in the journal. Does nothing if the key is empty.
void save_key(const Authority& authority, const std::filesystem::path& folder);
/// Adds the key from that folder, if the authority lacks it and the folder has it.
Authority with_saved_key(Authority authority, const std::filesystem::path& folder);
/// Adds the key as `with_saved_key` does, and throws `no-authority-key` if it is still missing.
Authority require_key(Authority authority, const std::filesystem::path& folder);
/// Drops the key, unless the fleet writes level 2, whose coordinators look for it in the journal.
Authority for_journal(Authority authority);

}  // namespace poolshift::trust
