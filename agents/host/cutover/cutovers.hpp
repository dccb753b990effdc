#pragma once

#include <list>

#include "agents/host/cutover/cutover.hpp"

namespace poolshift::agent {

/// Keeps this host's cutovers. It gathers the requests for a guest's disks into one cutover, and
/// lets each guest have one cutover at a time.
class Cutovers {
public:
    /// Loads the saved records. `changed` is told of each record as it is saved.
    Cutovers(const Host& host, Spawn spawn, Cutover::OnSaved changed);

    /// Carries on with what was under way when the agent last stopped.
    void recover();
    /// Admits the disk if it is new, and returns its status. The call can be repeated at any time.
    CutoverStatus submit(const CutoverRequest& request, Millis longest_wait);
    /// Drops the records that nobody will ask about, given the moves that have not ended.
    void prune(const std::vector<std::string>& unfinished);
    /// Refuses new cutovers, waits for the others to end, and calls off any that is slow. A mirror
    /// that is still copying is left to go on after the restart.
    void stop(Millis longest_wait);
    /// Returns the records of the cutovers that have not ended.
    std::vector<CutoverRecord> holding();

private:
    using Shared = std::shared_ptr<Cutover>;

    struct Place {
        std::list<Shared>::iterator cutover;
        std::size_t disk = 0;
    };

    std::optional<Place> find(const CutoverRequest& request);
    Place admit(const CutoverRequest& request);
    /// Puts a changed record in the place of a cutover that has no thread.
    void replace(Shared& cutover, CutoverRecord record, bool recovered);
    /// Applies the request to its cutover. Returns true if the cutover now needs a thread.
    bool follow(const Place& place, const CutoverRequest& request);
    /// A rescuer may have ended an attempt that needed attention, while this host was away. Returns
    /// that cutover, if there is one, which must be run to its end.
    Shared wake_earlier_attempt(const CutoverRequest& request);
    void run(const Shared& cutover);

    const Host& host_;
    Spawn spawn_;
    Cutover::OnSaved changed_;
    std::mutex mutex_;
    std::list<Shared> cutovers_;
    bool stopping_ = false;
};

}  // namespace poolshift::agent
