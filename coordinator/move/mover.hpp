#pragma once

#include <memory>
#include <string>

#include "coordinator/journal/journal.hpp"
#include "coordinator/move/decide.hpp"
#include "coordinator/move/hosts.hpp"
#include "coordinator/move/pacer.hpp"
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
    /// Has a [coordinator] section.
    Config config;
    std::function<Permit()> permit;
    /// Shared by all moves.
    Pacer& pacer;
};

/// Carries one move on from its record: observe, decide, journal the intent, act.
class Mover {
public:
    Mover(const Fleet& fleet, const std::string& id);

    /// False once the move is at rest or parked. Throws if the journal is no longer ours.
    bool step();

private:
    const CoordinatorConfig& own() const { return fleet_.config.coordinator.value(); }
    Moment moment() const { return {fleet_.clock.now(), own().patience, fleet_.permit()}; }
    Storage& storage();
    void save();
    void adopt(MoveRecord record);
    void rest();
    void park();

    Decision observe_and_decide(MoveView& view);
    MoveView observe();
    bool observe(Action action, MoveView& view);

    // In actions.cpp.
    void perform(const Decision& decision, const MoveView& view);
    OnProgress checkpoints(bool resumable);
    std::uint64_t bandwidth() const;
    Millis owe(std::uint64_t bytes);
    void plan();
    void create_destination(const ImageInfo& source);
    void copy(const Snapshot& snapshot);
    void copy_final();
    void replay(const Snapshot& snapshot);
    void compare();
    void unthrottle(const std::vector<HostReport>& hosts);
    void ask_agent();
    void repoint(const MoveView& view);
    void remove_overlay();
    void retire_source();
    void remove_destination();

    const Fleet& fleet_;
    MoveRecord record_;
    std::unique_ptr<Storage> storage_;
    std::vector<CephClient> predecessors_;
    Millis rest_{};
    Pacer pacer_;
};

}  // namespace poolshift
