#pragma once

#include <future>

#include "coordinator/fleet/members.hpp"
#include "coordinator/fleet/rollout.hpp"
#include "poolshift/config/config.hpp"

namespace poolshift {

/// Carries out a rollout's steps, and sees a change of level through.
class Upgrader {
public:
    Upgrader(Journal& journal, Members& members, Clock& clock);

    /// Call this twice a second, from one thread. Returns true if the leader is to step down.
    bool roll(const CoordinatorConfig& config);
    /// Call this regularly too, from one thread that may block for long.
    void settle_level();

    void start(const std::string& target, const CoordinatorConfig& config);
    void pause(bool paused);
    UpgradeStatus status() const;
    LevelStatus level_status() const;

private:
    RolloutView view(const std::string& target) const;
    void change(const std::function<void(Rollout&)>& change);
    void launch(const Rollout& rollout, const CoordinatorConfig& config);
    void await_member(const Rollout& rollout, Millis timeout);

    Journal& journal_;
    Members& members_;
    Clock& clock_;
    /// If this leader started the operator's command, these are its process and why it failed.
    int process_ = 0;
    std::future<std::string> failure_;
    std::string deploying_;
    Time deploying_since_{};
    std::atomic<std::uint64_t> rewritten_for_ = 0;
};

}  // namespace poolshift
