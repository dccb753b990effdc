#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "agents/host/cutover/disk.hpp"
#include "agents/host/cutover/guest.hpp"

namespace poolshift::agent {

/// One attempt to switch a guest's disks: its record, and what its two halves share. `go_forward`
/// (forward.hpp) takes it through the pivots, and `end` (ender.hpp) ends it wherever that stopped.
class Cutover {
public:
    using OnSaved = std::function<void(const CutoverRecord&)>;

    /// `recovered` if an earlier process has worked on it, or libvirt is not trusted for another
    /// reason.
    Cutover(const Host& host, CutoverRecord record, bool recovered, OnSaved on_saved);

    // For any thread.

    /// As last saved, with the progress since.
    CutoverRecord snapshot() const;
    CutoverStatus await_outcome(std::size_t disk, Millis longest) const;
    /// Takes what may change in a repeated request: the bandwidth, `abandon` and `proceed`.
    void update_request(std::size_t disk, const CutoverRequest& request);
    CutoverRequest latest_request(std::size_t disk) const;
    void abandon() { abandoned_ = true; }
    /// Its moves have ended without it.
    void forget() { abandoned_ = forgotten_ = true; }
    std::string file() const;

    // For the thread that runs it.

    const Host& host() const { return host_; }
    CutoverRecord& record() { return record_; }
    Guest& guest() { return guest_; }
    std::deque<CutoverDisk>& disks() { return disks_; }
    bool forgotten() const { return forgotten_; }

    void enter(Phase phase);
    void save();
    /// For notes that must not stop the work when the agent's disk is full.
    void try_to_save();
    /// Shows the statuses as they are, and why it is stuck if it is.
    void report(const std::optional<Problem>& trouble = {});

    /// Whether the pivot of any disk may have been asked for.
    bool committed() const;
    /// Throws if it has been called off, the overlays' time is up, or the guest has stopped.
    void require_not_stopped();

    /// This cutover's own connections. Earlier ones to the sources' clusters are blocklisted first.
    Storage& storage();
    /// Connects to the destinations' clusters too, and blocklists the earlier connections to them.
    /// Leaving an overlay does without this, since those clusters may be down.
    void reach_destinations();
    /// After a call whose outcome is unknown: it must not take effect behind a later one.
    void drop_storage();

    /// One that concerns the whole guest. It is logged under the first disk's move.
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

/// Whether the same step may succeed later.
bool is_temporary(const Error& error);
/// Throws `changed` unless it holds.
void require(bool holds, const char* what_changed);

}  // namespace poolshift::agent
