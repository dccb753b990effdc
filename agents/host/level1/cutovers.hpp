#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "agents/host/level1/cutover.hpp"

namespace poolshift::agent::level1 {

/// The latest cutover of each move on this host. It decides which requests may start one.
class Cutovers {
public:
    /// Loads the saved records. `changed` is told of each record as it is saved.
    Cutovers(const Host& host, Spawn spawn, std::function<void(const CutoverRecord&)> changed);

    /// Ends what was under way when the agent last stopped.
    void recover();
    /// Starts the attempt if it is new, and reports on it. Can be repeated at any time. With
    /// `obstacle`, a new one is refused.
    CutoverStatus submit(const CutoverRequest& request, Millis longest_wait,
                         const std::optional<Problem>& obstacle = {});
    /// Drops the records that nobody will ask about, given the moves that have not ended.
    void prune(const std::vector<std::string>& unfinished);
    /// Refuses new attempts, and waits for all to end. A mirror, and a cutover that is slow, are
    /// called off if they are before the commit point.
    void stop(Millis longest_wait);
    /// The records that have not let go of their guest.
    std::vector<CutoverRecord> holding();

private:
    std::shared_ptr<Cutover> make(CutoverRecord record);
    /// Returns the work to start, if any.
    std::function<void()> admit(const CutoverRequest& request,
                                const std::optional<Problem>& obstacle);
    std::optional<Problem> refusal(const CutoverRequest& request) const;

    const Host& host_;
    Spawn spawn_;
    std::function<void(const CutoverRecord&)> changed_;
    std::mutex mutex_;
    std::map<std::string, std::shared_ptr<Cutover>> cutovers_;
    bool stopping_ = false;
};

}  // namespace poolshift::agent::level1
