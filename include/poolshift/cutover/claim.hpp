#pragma once

// The claim is the one value in RADOS that says where a disk's data is during a cutover, and who
// may change its images. It lies in the source's header, so it outlives the guest's host.

#include <optional>
#include <string>
#include <vector>

#include "poolshift/cutover/names.hpp"
#include "poolshift/model/effects.hpp"
#include "poolshift/model/messages.hpp"
#include "poolshift/model/storage/claims.hpp"
#include "poolshift/model/storage/copies.hpp"

namespace poolshift {

//   source -> overlay -> switching -> destination         Each is stored before it comes true.
//     |          |        ^    |                          A rescue leads from any of them to
//     +----------|--------+    v                          `source` or `destination`.
//                +-------> leaving -> source
/// - `overlay`: The data is in the source with the overlay on top.
/// - `switching`: This is the commit point. The destination was complete at `synced_at`, and QEMU
///   may be using it.
/// - `leaving`: The overlay is being merged into the source. If `synced_at` is set, the source had
///   all of the overlay's writes then, and QEMU may be using the source again.
BOOST_DEFINE_ENUM_CLASS(DataIn, source, overlay, switching, destination, leaving)

/// `agent` is whoever leads the cutover, which is the coordinator if no guest writes to the disk. A
/// `rescuer` ends the cutover once QEMU is gone, or for a guest that is starting. `nobody` means
/// that the cutover has ended, and that the image with the data has its name.
BOOST_DEFINE_ENUM_CLASS(Holder, agent, rescuer, nobody)

struct Claim {
    CutoverRequest request{};
    DataIn data = DataIn::source;
    Holder holder = Holder::agent;
    /// These are the holder's connections. Whoever takes over the claim blocklists them.
    std::vector<CephClient> clients{};
    /// These are QEMU's connections, one for each image.
    std::vector<CephClient> qemu{};
    /// In a move in place or a reopen, QEMU may be about to open the volume's name as a block
    /// copy's target, with a connection that nobody knows yet.
    bool opening = false;
    /// The block job's target was last known to be in sync at this `time_of_day` of the guest's
    /// host. Zero means never. Only a rescuer of version 0.2 judges by the time itself.
    std::uint64_t synced_at = 0;
    /// The overlay had this digest at the commit point.
    std::optional<std::string> overlay_versions{};
    /// The overlay has landed on someone's snapshot of the source, and cannot be merged past that.
    std::optional<bool> on_snapshot{};
    /// The agent has left the merge to a job of QEMU's, which anyone can pivot onto the source.
    std::optional<bool> committing{};
    /// This is set once the destination is proved, and becomes the status's `proof`. With an
    /// overlay, it is the source's `version_digest`.
    std::string digest{};
    bool rescued = false;
    /// A rescuer raises this while it works, so that no other rescuer takes over.
    std::uint64_t beats = 0;

    bool closed() const { return holder == Holder::nobody; }
    /// Returns whether the volume's name may be on an image that falls behind if the guest runs.
    bool may_withdraw() const { return opening || (request.reopens() && data != DataIn::source); }
    bool is_of(const CutoverRequest& other) const {
        return request.move == other.move && request.attempt == other.attempt;
    }
};
POOLSHIFT_FIELDS(Claim, request, data, holder, clients, qemu, opening, synced_at, overlay_versions,
                 on_snapshot, committing, digest, rescued, beats)

/// A claim as it was read. Each change is a compare-and-swap.
class StoredClaim {
public:
    /// Returns nothing if the source has no claim, or is gone.
    static std::optional<StoredClaim> read(Claims& storage, const ImageRef& source);
    /// Also returns nothing if the claim belongs to another move.
    static std::optional<StoredClaim> read(Claims& storage, const ImageRef& source,
                                           const std::string& move);
    /// Also returns nothing if the claim belongs to another attempt.
    static std::optional<StoredClaim> read(Claims& storage, const CutoverRequest& request);
    /// Throws if an earlier cutover of the source may have left writes elsewhere.
    static void create(Claims& storage, const CutoverRequest& request,
                       std::vector<CephClient> clients = {});

    const Claim& operator*() const { return claim_; }
    const Claim* operator->() const { return &claim_; }

    /// Throws `claim-lost` if someone else has changed the claim.
    void change(Claims& storage, const std::function<void(Claim&)>& edit);
    /// Settles the names, and ends the claim.
    void close(Storage& storage, Effects& effects);
    void erase(Claims& storage);

private:
    explicit StoredClaim(std::string text);

    std::string text_;
    Claim claim_;
};

/// Gives the image that has the data its name, and takes the other images' names away. Every
/// cutover ends with these steps, in the same order. The call can be repeated.
void settle_names(Storage& storage, Effects& effects, const CutoverRequest& request, DataIn data);
/// Takes the overlay's name away. Call it before the guest can start again: a definition may still
/// name the overlay, and an agent that was held up may be about to put it on the guest's next QEMU.
void unpublish_overlay(Storage& storage, Effects& effects, const CutoverRequest& request);
/// Takes the volume's name from the image that a block copy opens, if the claim
/// `may_withdraw` it. Whoever resumes a guest in place of its agent must call this.
void withdraw_name(Storage& storage, const ImageRef& source);

/// Returns image.hpp's fingerprint, without a qcow2 image's size, which grows as QEMU writes.
std::string fingerprint(ImageInfo image, const CutoverRequest& request);
/// Returns the names on which no guest may start unless its agent allows it.
std::vector<GuardEntry> guard_entries(const CutoverRequest& request);
/// Returns the relocation that takes a definition off the overlay, to the source or destination.
Relocation off_overlay(const CutoverRequest& request, DataIn data);
/// Returns the image that takes the guest's writes until the pivot, and the destination.
JobSides copy_sides(const CutoverRequest& request);

/// Returns the remedy for a move whose images may each have writes that the others lack.
std::string remedy_by_choice(const std::string& move);

/// Returns the status that the agent would have reported for a closed claim.
CutoverStatus status_of(const Claim& closed);

}  // namespace poolshift
