#pragma once

// A coordinator and an agent send these messages to each other.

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

/// Counts leaderships. An agent refuses a request from an earlier epoch than it has seen.
using Epoch = std::uint64_t;
inline constexpr auto epoch_header = "poolshift-epoch";

inline constexpr Millis heartbeat_interval = std::chrono::seconds(1);

BOOST_DEFINE_ENUM_CLASS(Method, precopy, mirror)

/// The part of a cutover's request that only some methods need.
struct CutoverTerms {
    /// The overlay has no image unless the method is precopy.
    Location overlay{};
    DiskFormat format = DiskFormat::raw;
    /// These moves have the guest's other disks. The agent waits for them and switches all at once.
    std::vector<std::string> together{};
    /// The agent backs out if the overlays hold the guest's writes for longer than this.
    Millis overlay_limit_ms{};
    /// Other guests read the image too. The coordinator then names and compares the images, and
    /// the agent pivots only once it is told to `proceed`.
    bool shared = false;
    bool proceed = false;
    /// From level 3 on, the fence leaves a tombstone (names.hpp) and uses `MoveNames::fenced`.
    bool tombstone = false;
    /// From level 3 on, the guest's writes do not wait for the block copy's target.
    std::optional<bool> background{};
    /// From level 3 on, QEMU only opens the source again, as `Relocation::to` says. There is no
    /// destination image, so the request's `destination` has no id.
    std::optional<bool> reopen{};
};
POOLSHIFT_FIELDS(CutoverTerms, overlay, format, together, overlay_limit_ms, shared, proceed,
                 tombstone, background, reopen)

/// One attempt to switch one disk.
struct CutoverRequest {
    std::string move{};
    int attempt = 0;
    /// `poolshift retry` raises this, so the agent looks again at a cutover that needs attention.
    int look = 0;
    /// The agent is to back out unless it is past the commit point, and not to start this attempt.
    bool abandon = false;
    Method method = Method::precopy;
    DiskRef disk{};
    Relocation relocation{};
    ImageRef source{};
    ImageRef destination{};
    ImageRef overlay{};
    std::string source_fingerprint{};
    std::string destination_fingerprint{};
    /// This is the guest's watch on the source.
    std::string watcher{};
    Millis max_pause_ms{};
    std::uint64_t bandwidth = 0;
    bool exhaustive = false;
    CutoverTerms terms{};

    /// Returns whether a guest writes to the disk. If so its agent holds the claim, and otherwise
    /// the coordinator does.
    bool has_writer() const { return !disk.domain.empty() && !terms.shared; }
    bool reopens() const { return terms.reopen.value_or(false); }
    /// Returns whether a copy takes the source's name, so that two images go by one name.
    bool has_namesakes() const { return relocation.in_place() && !reopens(); }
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
    /// The agent has made sure that the overlay holds nothing that the guest's image lacks.
    bool overlay_spent = false;
    /// This is set once the data is proved. For precopy, it is a digest that shows any later write
    /// to the source.
    std::string proof{};
    std::uint64_t bytes_written = 0;
    /// This is the longest single suspension.
    Millis pause_ms{};
    /// This says why the cutover backed out, needs attention, or is stuck for now.
    std::optional<Problem> problem{};
    /// An overlay has held the guest's writes for this long.
    std::optional<Millis> overlay_ms{};
    /// A shared image's copy is ready, and the agent waits to be told to proceed.
    std::optional<bool> awaiting{};
};
POOLSHIFT_FIELDS(CutoverStatus, outcome, committed, destination_written, overlay_spent, proof,
                 bytes_written, pause_ms, problem, overlay_ms, awaiting)

struct InventoryRequest {
    /// The reply has only the domains that name one of these paths, or all if there are no paths.
    std::vector<std::string> paths{};
};
POOLSHIFT_FIELDS(InventoryRequest, paths)

struct RepointRequest {
    std::string domain{};
    Relocation relocation{};
};
POOLSHIFT_FIELDS(RepointRequest, domain, relocation)

/// Asks whether a guest on this host can write to these pools.
struct AccessRequest {
    Credentials credentials{};
    std::vector<PoolSpec> pools{};
    /// The guest must also be able to read this pool, which has a clone's parent.
    std::optional<PoolSpec> parent{};
    /// From level 3 on, the guest must reach the pools through these monitors.
    std::optional<std::vector<Monitor>> monitors{};
    /// From level 3 on, a key that the agent cannot try counts as having no access.
    std::optional<bool> certain{};
};
POOLSHIFT_FIELDS(AccessRequest, credentials, pools, parent, monitors, certain)

struct HostHealth {
    /// The number is in libvirt's form: 9000000 is 9.0.0.
    std::uint64_t libvirt_version = 0;
    bool guarded = false;
    /// The host's disks use these credentials and pools.
    std::vector<AccessRequest> uses{};
};
POOLSHIFT_FIELDS(HostHealth, libvirt_version, guarded, uses)

struct Member {
    std::string name{};
    Role role = Role::agent;
    std::string url{};
    std::string version{};
    /// This version last wrote the member's generated files.
    std::string deployed_by{};
    int min_level = 0;
    int max_level = 0;

    /// Describes this program as a member.
    static Member self(const Peer& peer, std::string url, std::string deployed_by);
    LevelRange levels() const { return {min_level, max_level}; }
};
POOLSHIFT_FIELDS(Member, name, role, url, version, deployed_by, min_level, max_level)

struct Heartbeat {
    Member member{};
    std::string guard_revision{};
    /// All of the member's own files are written for this generation of the fleet's level.
    std::uint64_t rewritten_for = 0;
    /// A cutover has now kept one of the member's guests suspended for this long.
    Millis suspended_ms{};
    /// This is a digest of the member's ca.pem.
    std::optional<std::string> trusts{};
};
POOLSHIFT_FIELDS(Heartbeat, member, guard_revision, rewritten_for, suspended_ms, trusts)

struct HeartbeatReply {
    Epoch epoch = 0;
    std::string guard_revision{};
    /// The list is sent only if the member has another revision.
    std::optional<GuardList> guard{};
    /// These unfinished moves have sent this member a cutover.
    std::vector<std::string> cutovers{};
    FleetLevel levels{};
    std::vector<Revocation> revoked{};
    /// The member is to write its generated files again.
    bool deploy = false;
    /// The interval is longer in a large fleet.
    Millis interval_ms = heartbeat_interval;
    /// The member is to renew its certificate, since the authority has been replaced.
    std::optional<bool> renew{};
};
POOLSHIFT_FIELDS(HeartbeatReply, epoch, guard_revision, guard, cutovers, levels, revoked, deploy,
                 interval_ms, renew)

struct Leadership {
    /// The coordinator that answers is the leader.
    bool leading = false;
    std::string leader{};
    std::string url{};
    /// The levels are valid only in the leader's answer.
    FleetLevel levels{};
    /// This kept the answering coordinator from the journal, the last time it tried.
    std::optional<Problem> trouble{};
    /// Each ca.pem is to hold this, if the authority was ever replaced. Only the leader sends it.
    std::optional<std::string> authorities{};
};
POOLSHIFT_FIELDS(Leadership, leading, leader, url, levels, trouble, authorities)

struct CertificateRequest {
    /// The key is PEM text.
    std::string public_key{};
    /// A coordinator lists its host names and addresses here.
    std::vector<std::string> hosts{};
};
POOLSHIFT_FIELDS(CertificateRequest, public_key, hosts)

struct Certificate {
    /// The certificate is PEM text.
    std::string certificate{};
    /// Each ca.pem is to hold this, if the authority was ever replaced.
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
