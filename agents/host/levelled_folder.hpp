#pragma once

#include <atomic>
#include <memory>
#include <shared_mutex>

#include "agents/host/state_folder.hpp"
#include "poolshift/model/levels.hpp"

namespace poolshift::agent {

/// Keeps every file at the level that the fleet writes, and remembers that level.
class LevelledFolder : public StateFolder {
public:
    /// Throws, with nothing changed, if this program cannot run at the level last heard of.
    explicit LevelledFolder(std::unique_ptr<StateFolder> inner);

    std::map<std::string, std::string> read(const std::string& prefix) override;
    void write(const std::string& name, const std::string& content) override;
    void remove(const std::string& name) override;

    /// Rewrites the files if the fleet's level has changed. Only one thread may call this.
    void follow_fleet();
    std::uint64_t rewritten_for() const { return rewritten_for_; }

private:
    std::unique_ptr<StateFolder> inner_;
    /// The rewrite of a file holds this exclusively, so that it cannot undo a newer write.
    std::shared_mutex mutex_;
    std::atomic<std::uint64_t> rewritten_for_ = 0;
};

}  // namespace poolshift::agent
