#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "agents/host/cutover/disk.hpp"
#include "agents/host/cutover/guest.hpp"

namespace poolshift::agent {

/// A cutover is one attempt to switch a guest's disks. `go_forward` (forward.hpp) takes it through
/// the pivots, and `end` (ender.hpp) ends it from wherever it stopped. Both share this state.
class Cutover {
public:
    using OnSaved = std::function<void(const CutoverRecord&)>;

    /// Set `recovered` if an earlier process has worked on the cutover, or if libvirt may be wrong
    /// about the disks for another reason.
    Cutover(const Host& host, CutoverRecord record, bool recovered, OnSaved on_saved);

    // Any thread may call these.

    /// Returns the record as last saved, with the progress since.
    CutoverRecord snapshot() const;
    CutoverStatus await_outcome(std::size_t disk, Millis longest) const;
    /// Takes what may change in a repeated request: the bandwidth, `abandon` and `proceed`.
    void update_request(std::size_t disk, const CutoverRequest& request);
    CutoverRequest latest_request(std::size_t disk) const;
    void abandon() { abandoned_ = true; }
    /// Tells the cutover that its moves have ended without it.
    void forget() { abandoned_ = forgotten_ = true; }
    std::string file() const;

    // Only the thread that runs the cutover may call these.

    const Host& host() const { return host_; }
    CutoverRecord& record() { return record_; }
    Guest& guest() { return guest_; }
    std::deque<CutoverDisk>& disks() { return disks_; }
    bool forgotten() const { return forgotten_; }

    void enter(Phase phase);
    void save();
    /// Only logs a failure, for changes that must not stop the work when the agent's disk is full.
    void try_to_save();
    /// Shows the disks' statuses to other threads. `trouble` says why the cutover is stuck.
    void report(const std::optional<Problem>& trouble = {});

    /// Returns whether the pivot of any disk may have been asked for.
    bool committed() const;
    /// Throws if the cutover is called off, the overlays' time is up, or the guest has stopped.
    void require_not_stopped();

    /// Returns its own connections, after blocklisting earlier ones to the sources' clusters.
    Storage& storage();
    /// Connects to the destinations' clusters too, and blocklists the earlier connections to them.
    /// Leaving an overlay does without this, since those clusters may be down.
    void reach_destinations();
    /// Drops the connections, so that a call of unknown outcome cannot land after a later call.
    void drop_storage();

    /// Runs an effect that concerns the whole guest, and logs it under the first disk's move.
    template <class Function>
    void effect(std::string_view name, Function&& function) {
        disks_.front().effect(name, std::forward<Function>(function));
    }

private:
    void blocklist_earlier(const std::string& cluster);

    const Host& host_;
    CutoverRecord record_;
    OnSaved on_saved_;
    std::deque<CutoverDisk> disks_;
    Guest guest_{*this};
    std::unique_ptr<Storage> storage_;
    std::vector<CephClient> earlier_clients_;
    Time guest_seen_{};
    std::atomic<bool> abandoned_ = false;
    std::atomic<bool> forgotten_ = false;

    mutable std::mutex mutex_;
    mutable std::condition_variable changed_;
    CutoverRecord visible_;
    std::vector<CutoverRequest> latest_;
    std::optional<Problem> trouble_;
    Time last_progress_;
};

/// Returns whether the step that failed may succeed later.
bool is_temporary(const Error& error);
/// Throws `changed` unless `holds` is true.
void require(bool holds, const char* what_changed);

}  // namespace poolshift::agent
