#pragma once

// The one value in RADOS that says where a disk's data is during a cutover, and who may change
// its images. It lies in the source's header, so it outlives the guest's host.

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
/// - `overlay`: The source with the overlay on top.
/// - `switching`: The commit point. The destination was complete at `synced_at`, and QEMU may be on
/// it.
/// - `leaving`: The overlay's writes are being put into the source. With `synced_at`, it had them
/// all then, and QEMU may be back on it.
BOOST_DEFINE_ENUM_CLASS(DataIn, source, overlay, switching, destination, leaving)

/// `agent` is whoever leads the cutover: that is the coordinator if no guest writes to the disk. A
/// rescuer ends it once QEMU is gone, or for a guest that is starting. With nobody, it has ended,
/// and the image that has the data has its name.
BOOST_DEFINE_ENUM_CLASS(Holder, agent, rescuer, nobody)

struct Claim {
    CutoverRequest request{};
    DataIn data = DataIn::source;
    Holder holder = Holder::agent;
    /// The holder's connections. Whoever takes the claim from it blocklists them.
    std::vector<CephClient> clients{};
    /// QEMU's connections: it has one for each image.
    std::vector<CephClient> qemu{};
    /// In a move in place: QEMU may be about to open the volume's name as a block copy's target,
    /// with a connection that nobody knows yet.
    bool opening = false;
    /// When the block job's target was last known to be in sync, by `time_of_day` on the guest's
    /// host; zero if it has not been. Only a rescuer of version 0.2 judges by the time itself.
    std::uint64_t synced_at = 0;
    /// The overlay's digest at the commit point.
    std::optional<std::string> overlay_versions{};
    /// The overlay has landed on someone's snapshot of the source, and cannot be merged past that.
    std::optional<bool> on_snapshot{};
    /// Set once the destination is proved. It becomes the status's `proof`.
    std::string digest{};
    bool rescued = false;
    /// Grows while a rescuer works, so that no other takes over.
    std::uint64_t beats = 0;

    bool closed() const { return holder == Holder::nobody; }
    bool is_of(const CutoverRequest& other) const {
        return request.move == other.move && request.attempt == other.attempt;
    }
};
POOLSHIFT_FIELDS(Claim, request, data, holder, clients, qemu, opening, synced_at, overlay_versions,
                 on_snapshot, digest, rescued, beats)

/// A claim as it was read. Each change is a compare-and-swap.
class StoredClaim {
public:
    /// Nothing if the source has none, or is gone.
    static std::optional<StoredClaim> read(Claims& storage, const ImageRef& source);
    /// Nothing also if the source's claim is of another move.
    static std::optional<StoredClaim> read(Claims& storage, const ImageRef& source,
                                           const std::string& move);
    /// Nothing also if it is of another attempt.
    static std::optional<StoredClaim> read(Claims& storage, const CutoverRequest& request);
    /// Throws if an earlier cutover of the source may have left writes elsewhere.
    static void create(Claims& storage, const CutoverRequest& request);

    const Claim& operator*() const { return claim_; }
    const Claim* operator->() const { return &claim_; }

    /// Throws `claim-lost` if someone else has changed it.
    void change(Claims& storage, const std::function<void(Claim&)>& edit);
    /// Settles the names, and ends the claim.
    void close(Storage& storage, Effects& effects);
    void erase(Claims& storage);

private:
    explicit StoredClaim(std::string text);

    std::string text_;
    Claim claim_;
};

/// Gives the image that has the data its name, and takes the others' away. Every cutover ends with
/// this, in this order. It can be repeated.
void settle_names(Storage& storage, Effects& effects, const CutoverRequest& request, DataIn data);
/// Before the guest can start again. A definition may still name the overlay, and an agent that was
/// held up may be about to put it on the guest's next QEMU.
void spend_overlay(Storage& storage, Effects& effects, const CutoverRequest& request);
/// For whoever resumes a guest in its agent's place. If the agent was just giving the volume's name
/// to the copy, which no block job keeps up to date yet, this takes the name away again.
void withdraw_name(Storage& storage, const ImageRef& source);

/// As in image.hpp, but without the size of a qcow2 image, which QEMU grows as it writes.
std::string fingerprint(ImageInfo image, const CutoverRequest& request);
/// The names on which no guest may start without a word from its agent.
std::vector<GuardEntry> guard_entries(const CutoverRequest& request);
/// For a definition that names the overlay, once the data is in the source or the destination.
Relocation off_overlay(const CutoverRequest& request, DataIn data);
/// The image that takes the guest's writes until the pivot, and the destination.
JobSides copy_sides(const CutoverRequest& request);

/// For a move whose images may each have writes that the others lack.
std::string remedy_by_choice(const std::string& move);

/// What the coordinator would have heard from the agent.
CutoverStatus status_of(const Claim& closed);

}  // namespace poolshift
