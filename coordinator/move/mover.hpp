#pragma once

#include <memory>
#include <string>

#include "coordinator/journal.hpp"
#include "coordinator/move/decide.hpp"
#include "coordinator/move/hosts.hpp"
#include "poolshift/config/config.hpp"
#include "poolshift/model/effects.hpp"

namespace poolshift {

/// All that a move acts on.
struct Fleet {
    Journal& journal;
    Hosts& hosts;
    OpenStorage open_storage;
    Clock& clock;
    Effects& effects;
    CoordinatorConfig config;
    VolumeTypes types;
};

/// Carries one move on from its record: observe, decide, journal the intent, act.
class Mover {
public:
    Mover(const Fleet& fleet, const std::string& id);

    /// False once the move is at rest. Throws if the journal is no longer ours.
    bool step();

private:
    Moment moment() const { return {fleet_.clock.now(), fleet_.config.patience}; }
    Storage& storage();
    void save();
    void adopt(MoveRecord record);
    void rest();

    Decision observe_and_decide(MoveView& view);
    MoveView observe();
    bool observe(Action action, MoveView& view);

    // In actions.cpp.
    void perform(const Decision& decision, const MoveView& view);
    OnProgress checkpoints(bool resumable);
    void plan();
    void create_destination(const ImageInfo& source);
    void copy(const Snapshot& snapshot);
    void copy_final();
    void compare(const ImageInfo& source);
    void unthrottle(const std::vector<HostReport>& hosts);
    void ask_agent();
    void repoint(const MoveView& view);
    void remove_overlay();
    void retire_source();

    const Fleet& fleet_;
    MoveRecord record_;
    std::unique_ptr<Storage> storage_;
    std::vector<CephClient> predecessors_;
    Millis rest_{};
};

}  // namespace poolshift
