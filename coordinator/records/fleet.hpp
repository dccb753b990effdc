#pragma once

// The API describes the fleet in these types. The fields are a contract with users' programs.

#include <optional>
#include <string>
#include <vector>

#include "poolshift/model/image.hpp"
#include "poolshift/model/messages.hpp"

namespace poolshift {

struct MemberStatus {
    std::string name{};
    Role role = Role::agent;
    std::string url{};
    std::string version{};
    std::string deployed_by{};
    bool online = false;
    int min_level = 0;
    int max_level = 0;
    /// Lists "version" if the member does not run the rollout's target (with no rollout, the
    /// leader's version), and "deployed_by" if that field differs from the member's version.
    std::vector<std::string> behind{};
    /// This is empty if the present leader has not heard from the member.
    std::optional<Time> certificate_expires{};
    bool maintenance = false;
    /// The member has a cutover for each of these moves.
    std::vector<std::string> cutovers{};
    /// This dates the sighting that stands in for the host while it cannot be asked.
    std::optional<Time> inventory_at{};
    /// The host has yet to learn of this many moves. `notes` has what it found the last time.
    std::size_t missed_moves = 0;
    std::vector<std::string> notes{};
};
POOLSHIFT_FIELDS(MemberStatus, name, role, url, version, deployed_by, online, min_level, max_level,
                 behind, certificate_expires, maintenance, cutovers, inventory_at, missed_moves,
                 notes)

struct FleetStatus {
    std::string leader{};
    std::vector<MemberStatus> members{};
};
POOLSHIFT_FIELDS(FleetStatus, leader, members)

struct ClusterList {
    ClusterMap clusters{};
};
POOLSHIFT_FIELDS(ClusterList, clusters)

struct TokenRequest {
    std::string name{};
    Role role = Role::agent;
    Millis lifetime_ms = std::chrono::hours(1);
    /// The same token serves each of these names once too.
    std::optional<std::vector<std::string>> more_names{};
};
POOLSHIFT_FIELDS(TokenRequest, name, role, lifetime_ms, more_names)

struct TokenReply {
    std::string token{};
    Time expires{};
};
POOLSHIFT_FIELDS(TokenReply, token, expires)

/// A token holds an identity of the role `joining`, and says where to exchange it.
struct Token {
    std::string authority{};
    std::string certificate{};
    std::string key{};
    Role role = Role::agent;
    std::vector<std::string> coordinators{};
    /// The token is for several names, so whoever joins must give one.
    std::optional<bool> shared{};
};
POOLSHIFT_FIELDS(Token, authority, certificate, key, role, coordinators, shared)

inline constexpr std::string_view token_prefix = "poolshift-token:";

Token parse_token(std::string_view bytes);

struct Enrolled {
    std::string name{};
    Role role = Role::agent;
    std::string folder{};
    Time expires{};
};
POOLSHIFT_FIELDS(Enrolled, name, role, folder, expires)

struct EnrolledList {
    std::vector<Enrolled> identities{};
};
POOLSHIFT_FIELDS(EnrolledList, identities)

struct AuthorityStatus {
    /// The earlier authority is still trusted.
    bool replacing = false;
    /// Lists the members whose files are not up to date, and the users whose last request to this
    /// leader came with a certificate of the earlier authority.
    std::vector<std::string> waiting_for{};
};
POOLSHIFT_FIELDS(AuthorityStatus, replacing, waiting_for)

/// Only coordinators send this to each other.
struct AuthorityKey {
    /// A standby that lacks the key sends this empty.
    std::string key{};
};
POOLSHIFT_FIELDS(AuthorityKey, key)

struct FinishRequest {
    /// Finishes replacing the authority even if that locks out some members or users.
    bool force = false;
};
POOLSHIFT_FIELDS(FinishRequest, force)

struct BackupSummary {
    std::size_t records = 0;
    std::size_t unfinished = 0;
};
POOLSHIFT_FIELDS(BackupSummary, records, unfinished)

struct StateMove {
    PoolSpec to{};
};
POOLSHIFT_FIELDS(StateMove, to)

struct StatePlace {
    PoolSpec pool{};
};
POOLSHIFT_FIELDS(StatePlace, pool)

struct UpgradeRequest {
    std::string to{};
};
POOLSHIFT_FIELDS(UpgradeRequest, to)

BOOST_DEFINE_ENUM_CLASS(UpgradeState, none, running, blocked, paused, stopped, done)

struct UpgradeStatus {
    UpgradeState state = UpgradeState::none;
    std::string target{};
    /// The step says what the upgrade does or waits for.
    std::string step{};
    std::vector<std::string> remaining{};
    std::optional<Problem> error{};
};
POOLSHIFT_FIELDS(UpgradeStatus, state, target, step, remaining, error)

struct DowngradeRequest {
    int to = 0;
};
POOLSHIFT_FIELDS(DowngradeRequest, to)

/// The "level" in this message's JSON is the fleet's level.
struct LevelStatus {
    int writing = 0;
    bool downgrading = false;
    /// Every record is at the fleet's level.
    bool settled = true;
    /// Lists the members, or "the journal", whose records are still to be rewritten.
    std::vector<std::string> waiting_for{};
};
POOLSHIFT_FIELDS(LevelStatus, writing, downgrading, settled, waiting_for)

struct HealthCheck {
    std::string check{};
    std::string member{};
    bool ok = true;
    std::string detail{};
    std::string fix{};
};
POOLSHIFT_FIELDS(HealthCheck, check, member, ok, detail, fix)

struct HealthReport {
    std::vector<HealthCheck> checks{};
};
POOLSHIFT_FIELDS(HealthReport, checks)

}  // namespace poolshift
