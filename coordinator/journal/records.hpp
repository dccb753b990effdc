#pragma once

// The journal's records, other than those of moves and batches.

#include "coordinator/records/audit_report.hpp"
#include "coordinator/records/batch.hpp"

namespace poolshift {

/// What an idempotency key or an open hand-over points to.
struct MoveKey {
    std::string move{};
    /// These two are of a hand-over that asks first.
    std::optional<Agreement> agreement{};
    std::optional<std::string> batch{};
};
POOLSHIFT_FIELDS(MoveKey, move, agreement, batch)

/// The webhook has yet to get it.
struct Notice {
    std::string job{};
    /// An Event, as JSON.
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

struct Invitation {
    std::string name{};
    Role role = Role::agent;
    Time expires{};
    /// The key that it was exchanged for. Only that one may ask again, after a lost reply.
    std::string used_by{};
};
POOLSHIFT_FIELDS(Invitation, name, role, expires, used_by)

struct Rollout {
    std::string target{};
    bool paused = false;
    /// Whose turn it is. No cutover starts on that host.
    std::string member{};
    /// When its command was started.
    std::optional<Time> launched{};
    /// What paused it.
    std::optional<Problem> error{};
    bool done = false;
};
POOLSHIFT_FIELDS(Rollout, target, paused, member, launched, error, done)

struct FleetRecord {
    /// For all moves together. Zero is no limit.
    std::uint64_t bandwidth = 0;
    std::optional<Rollout> rollout{};
    std::vector<Revocation> revoked{};
    /// By the token's key.
    std::map<std::string, Invitation> invitations{};
    /// The hosts that take no new cutover, and raise no alert.
    std::optional<std::vector<std::string>> maintenance{};

    void set_maintenance(const std::string& host, bool wanted);
};
POOLSHIFT_FIELDS(FleetRecord, bandwidth, rollout, revoked, invitations, maintenance)

/// A backup's first line, and again its last, so that one which was cut short is noticed.
struct BackupMark {
    FleetLevel levels{};
    Time made{};
    std::size_t records = 0;
    /// Of the lines between the two.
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
