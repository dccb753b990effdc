#pragma once

// These are the journal's records, other than those of moves and batches.

#include "coordinator/records/audit_report.hpp"
#include "coordinator/records/batch.hpp"

namespace poolshift {

/// An idempotency key or an open hand-over points to its move with this record.
struct MoveKey {
    std::string move{};
    /// Only a hand-over that asks first has these two fields.
    std::optional<Agreement> agreement{};
    std::optional<std::string> batch{};
};
POOLSHIFT_FIELDS(MoveKey, move, agreement, batch)

/// A notice is an event that the webhook has yet to get.
struct Notice {
    std::string job{};
    /// This is an Event, as JSON.
    std::string event{};
    Time made{};
};
POOLSHIFT_FIELDS(Notice, job, event, made)

struct StoredEntry {
    BatchEntry entry{};
};
POOLSHIFT_FIELDS(StoredEntry, entry)

struct StoredAudit {
    AuditReport report{};
};
POOLSHIFT_FIELDS(StoredAudit, report)

struct StoredLevel {
    FleetLevel levels{};
};
POOLSHIFT_FIELDS(StoredLevel, levels)

/// A journal that is being moved has this in both pools. Its old pool keeps it.
struct Signpost {
    PoolSpec from{};
    PoolSpec to{};
    std::string id{};
};
POOLSHIFT_FIELDS(Signpost, from, to, id)

struct Invitation {
    std::string name{};
    Role role = Role::agent;
    Time expires{};
    /// The token was redeemed for this key. Only this key may ask again, after a lost reply.
    std::string used_by{};
};
POOLSHIFT_FIELDS(Invitation, name, role, expires, used_by)

struct Rollout {
    std::string target{};
    bool paused = false;
    /// This member has its turn. No cutover starts on its host.
    std::string member{};
    /// The member's upgrade command was started at this time.
    std::optional<Time> launched{};
    /// This error paused the rollout.
    std::optional<Problem> error{};
    bool done = false;
};
POOLSHIFT_FIELDS(Rollout, target, paused, member, launched, error, done)

struct FleetRecord {
    /// This limits all moves together. Zero is no limit.
    std::uint64_t bandwidth = 0;
    std::optional<Rollout> rollout{};
    std::vector<Revocation> revoked{};
    /// Invitations are found by the token's key.
    std::map<std::string, Invitation> invitations{};
    /// These hosts take no new cutover, and raise no alert.
    std::optional<std::vector<std::string>> maintenance{};

    void set_maintenance(const std::string& host, bool wanted);
};
POOLSHIFT_FIELDS(FleetRecord, bandwidth, rollout, revoked, invitations, maintenance)

/// The mark is both the first and the last line of a backup, so that a truncated backup is noticed.
struct BackupMark {
    FleetLevel levels{};
    Time made{};
    std::size_t records = 0;
    /// The digest covers the lines between the two marks.
    std::string digest{};
};
POOLSHIFT_FIELDS(BackupMark, levels, made, records, digest)

struct BackupLine {
    std::string book{};
    std::string key{};
    std::string text{};
};
POOLSHIFT_FIELDS(BackupLine, book, key, text)

}  // namespace poolshift
