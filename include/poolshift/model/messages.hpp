#pragma once

// What a coordinator and an agent say to each other.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "poolshift/model/attachment.hpp"
#include "poolshift/model/guard.hpp"
#include "poolshift/model/levels.hpp"
#include "poolshift/model/peer.hpp"
#include "poolshift/support/error.hpp"
#include "poolshift/support/time.hpp"

namespace poolshift {

/// Counts leaderships. An agent refuses a request from an earlier one than it has seen.
using Epoch = std::uint64_t;
inline constexpr auto epoch_header = "poolshift-epoch";

inline constexpr Millis heartbeat_interval = std::chrono::seconds(1);

BOOST_DEFINE_ENUM_CLASS(Method, precopy, mirror)

/// What only some methods need to know of a cutover.
struct CutoverTerms {
    /// It has no image unless the method is precopy.
    Location overlay{};
    DiskFormat format = DiskFormat::raw;
    /// The moves of the guest's other disks. The agent waits for them, and switches all at once.
    std::vector<std::string> together{};
    /// For how long the overlays may hold the guest's writes before the agent backs out.
    Millis overlay_limit_ms{};
    /// Other guests read the image too. The coordinator then names and compares the images, and
    /// the agent pivots only once it is told to `proceed`.
    bool shared = false;
    bool proceed = false;
    /// From level 3 on: the fence leaves a tombstone (names.hpp), and a name with our mark.
    bool tombstone = false;
    /// From level 3 on: the guest's writes do not wait for a mirror's destination.
    std::optional<bool> background{};
};
POOLSHIFT_FIELDS(CutoverTerms, overlay, format, together, overlay_limit_ms, shared, proceed,
                 tombstone, background)

/// One attempt to switch one disk.
struct CutoverRequest {
    std::string move{};
    int attempt = 0;
    /// Raised by `poolshift retry`, to make the agent look again at one that needs attention.
    int look = 0;
    /// Back out, unless it is past the commit point; and never start, if it has not arrived yet.
    bool abandon = false;
    Method method = Method::precopy;
    DiskRef disk{};
    Relocation relocation{};
    ImageRef source{};
    ImageRef destination{};
    ImageRef overlay{};
    std::string source_fingerprint{};
    std::string destination_fingerprint{};
    /// The guest's watch on the source.
    std::string watcher{};
    Millis max_pause_ms{};
    std::uint64_t bandwidth = 0;
    bool exhaustive = false;
    CutoverTerms terms{};

    /// A guest writes to the disk, so its agent holds the claim. Otherwise the coordinator does.
    bool has_writer() const { return !disk.domain.empty() && !terms.shared; }
};
POOLSHIFT_FIELDS(CutoverRequest, move, attempt, look, abandon, method, disk, relocation, source,
                 destination, overlay, source_fingerprint, destination_fingerprint, watcher,
                 max_pause_ms, bandwidth, exhaustive, terms)

BOOST_DEFINE_ENUM_CLASS(CutoverOutcome, running, switched, backed_out, needs_attention)

struct CutoverStatus {
    CutoverOutcome outcome = CutoverOutcome::running;
    bool committed = false;
    /// The destination may no longer equal the source at the last snapshot that was copied.
    bool destination_written = false;
    /// The agent saw to it that the overlay holds nothing that the guest's image lacks.
    bool overlay_spent = false;
    /// Set once the data is proved: for precopy, a digest that shows any later write to the source.
    std::string proof{};
    std::uint64_t bytes_written = 0;
    /// The longest single suspension.
    Millis pause_ms{};
    /// Why it backed out, needs attention, or is stuck for now.
    std::optional<Problem> problem{};
    /// For how long an overlay has held the guest's writes.
    std::optional<Millis> overlay_ms{};
    /// A shared image's copy is ready, and the agent waits to be told to proceed.
    std::optional<bool> awaiting{};
};
POOLSHIFT_FIELDS(CutoverStatus, outcome, committed, destination_written, overlay_spent, proof,
                 bytes_written, pause_ms, problem, overlay_ms, awaiting)

struct InventoryRequest {
    /// Only the domains that name one of these paths; all if it is empty.
    std::vector<std::string> paths{};
};
POOLSHIFT_FIELDS(InventoryRequest, paths)

struct RepointRequest {
    std::string domain{};
    Relocation relocation{};
};
POOLSHIFT_FIELDS(RepointRequest, domain, relocation)

/// Can a guest on this host write to these pools?
struct AccessRequest {
    Credentials credentials{};
    std::vector<PoolSpec> pools{};
    /// And read this one, which has a clone's parent?
    std::optional<PoolSpec> parent{};
};
POOLSHIFT_FIELDS(AccessRequest, credentials, pools, parent)

struct HostHealth {
    /// As libvirt counts: 9000000 is 9.0.0.
    std::uint64_t libvirt_version = 0;
    bool guarded = false;
    /// Those of its disks.
    std::vector<AccessRequest> uses{};
};
POOLSHIFT_FIELDS(HostHealth, libvirt_version, guarded, uses)

struct Member {
    std::string name{};
    Role role = Role::agent;
    std::string url{};
    std::string version{};
    /// The version that last wrote the member's generated files.
    std::string deployed_by{};
    int min_level = 0;
    int max_level = 0;

    /// This program, as a member.
    static Member self(const Peer& peer, std::string url, std::string deployed_by);
    LevelRange levels() const { return {min_level, max_level}; }
};
POOLSHIFT_FIELDS(Member, name, role, url, version, deployed_by, min_level, max_level)

struct Heartbeat {
    Member member{};
    std::string guard_revision{};
    /// The generation of the fleet's level at which all of the member's own files are written.
    std::uint64_t rewritten_for = 0;
    /// For how long one of its guests has now been suspended by a cutover.
    Millis suspended_ms{};
    /// A digest of its ca.pem.
    std::optional<std::string> trusts{};
};
POOLSHIFT_FIELDS(Heartbeat, member, guard_revision, rewritten_for, suspended_ms, trusts)

struct HeartbeatReply {
    Epoch epoch = 0;
    std::string guard_revision{};
    /// Sent only when the revision is not the member's.
    std::optional<GuardList> guard{};
    /// The unfinished moves that have reached this member with a cutover.
    std::vector<std::string> cutovers{};
    FleetLevel levels{};
    std::vector<Revocation> revoked{};
    /// The member is to write its generated files again.
    bool deploy = false;
    /// Longer in a large fleet.
    Millis interval_ms = heartbeat_interval;
    /// The member is to renew its certificate, since the authority has been replaced.
    std::optional<bool> renew{};
};
POOLSHIFT_FIELDS(HeartbeatReply, epoch, guard_revision, guard, cutovers, levels, revoked, deploy,
                 interval_ms, renew)

struct Leadership {
    /// Whether the coordinator that answers is the leader.
    bool leading = false;
    std::string leader{};
    std::string url{};
    /// Only the leader's count.
    FleetLevel levels{};
    /// What kept the coordinator that answers from the journal, the last time it tried.
    std::optional<Problem> trouble{};
    /// What each ca.pem is to hold, if the authority has ever been replaced. Only the leader says.
    std::optional<std::string> authorities{};
};
POOLSHIFT_FIELDS(Leadership, leading, leader, url, levels, trouble, authorities)

struct CertificateRequest {
    /// PEM.
    std::string public_key{};
    /// A coordinator's names and addresses.
    std::vector<std::string> hosts{};
};
POOLSHIFT_FIELDS(CertificateRequest, public_key, hosts)

struct Certificate {
    /// PEM.
    std::string certificate{};
    /// As in Leadership.
    std::optional<std::string> authorities{};
};
POOLSHIFT_FIELDS(Certificate, certificate, authorities)

/// The body of a request or reply that has nothing to say but its level.
struct Nothing {};
BOOST_DESCRIBE_STRUCT(Nothing, (), ())

struct ErrorReply {
    Problem error{};
};
POOLSHIFT_FIELDS(ErrorReply, error)

}  // namespace poolshift
