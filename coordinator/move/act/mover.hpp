#pragma once

#include <memory>
#include <string>

#include "coordinator/fleet/hosts.hpp"
#include "coordinator/journal/journal.hpp"
#include "coordinator/move/act/pacer.hpp"
#include "coordinator/move/decide/decide.hpp"
#include "coordinator/move/plan/room.hpp"
#include "poolshift/config/config.hpp"
#include "poolshift/cutover/claim.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift {

/// A move acts on nothing but these.
struct MoveServices {
    Journal& journal;
    Hosts& hosts;
    OpenStorage open_storage;
    Clock& clock;
    Effects& effects;
    /// The configuration must have a [coordinator] section.
    Config config;
    std::function<Permit()> permit;
    /// All moves share this one.
    Pacer& pacer;
    /// Returns the space promised to the moves that come before this one.
    std::function<Promises()> promised = [] { return Promises(); };
};

inline constexpr Millis checkpoint_interval{500};

/// Carries one move on from its record: observe, decide, journal the intent, act.
class Mover {
public:
    Mover(const MoveServices& services, const std::string& id);

    /// Returns false once the move is at rest or parked. Throws if another leader has the journal.
    bool step();
    /// Gives up the connections after the last step, if the move is complete and met no error.
    std::unique_ptr<Storage> spare_storage();

private:
    const CoordinatorConfig& own() const { return services_.config.coordinator.value(); }
    MoveContext context() const {
        return {services_.clock.now(), own().patience, services_.permit(), own().max_overlay_time};
    }
    Storage& storage();
    void save();
    void journal_intent(MoveRecord record);
    void rest();
    void park();
    Versions& versions();
    /// Stores the versions, unless that was done less than `every` ago.
    void keep_versions(Millis every);
    /// Returns whether a removal has anything to do. One that finds nothing still reads the trash.
    bool may_have_remains(const ImageSpec& image);

    Decision observe_and_decide(MoveView& view);
    void note_pool_ids();
    void require_pool_names();
    MoveView observe();
    ImageView look_at(const ImageRef& image, const std::function<Naming()>& naming);
    std::vector<std::string> watchers_of(const ImageRef& image);
    MoveView look();
    bool observe(Action action, MoveView& view);

    // These are defined in actions.cpp.
    void perform(const Decision& decision, const MoveView& view);
    OnProgress checkpoints();
    std::uint64_t own_bandwidth() const;
    std::uint64_t bandwidth() const;
    Millis delay_for(std::uint64_t bytes);
    void plan();
    void create_destination(const ImageInfo& source);
    void copy(const Snapshot& snapshot);
    std::string copy_head();
    void copy_final();
    void replay(const Snapshot& snapshot);
    void compare();
    void repoint(const MoveView& view);
    /// Does nothing unless the verification is full.
    void compare_snapshot(const Snapshot& snapshot, const Parent& copy);
    void note_missed(std::vector<std::string> hosts);
    void retire_source(const MoveView& view);
    std::string source_versions();
    Millis trash_deferment(Millis real) const;
    void lift_tombstone();
    void trash_remains();
    void remove_destination();

    // These are defined in undo_actions.cpp.
    bool has_reclaimed(const ImageInfo& reused);
    void reclaim_source(const ImageInfo& source);
    void roll_back(const ImageInfo& reused);
    void return_source();

    // These are defined in parent_actions.cpp.
    void observe_readers(MoveView& view);
    void change_parent(const MoveView& view);
    void give_up_following();
    void release_parent();
    void prove_copy();

    // These are defined in cutover_actions.cpp.
    void create_overlay(std::uint64_t disk_size);
    void create_claim();
    void hold_claim();
    void end_cutover();
    void ask_agent();
    void ask_readers();
    CutoverStatus ask(const std::string& host, const CutoverStatus& before);
    std::optional<StoredClaim> read_claim();
    std::optional<CutoverStatus> rescued_status();
    void remove_overlay(const MoveView& view);
    /// Takes the overlay out of the definitions that name it.
    void repoint_overlay(const MoveView& view);

    const MoveServices& services_;
    MoveRecord record_;
    std::unique_ptr<Storage> storage_;
    std::vector<CephClient> predecessors_;
    Millis rest_{};
    Pacer pacer_;
    std::optional<Versions> versions_;
    Time versions_kept_;
    /// A step that only changed the record leaves its look, and the time of that, to the next.
    std::optional<std::pair<MoveView, Time>> last_look_;
    Passes passes_;
    bool formatted_ = false;
    bool met_error_ = false;
    /// Another worker has had this move before.
    const bool resumed_;
};

}  // namespace poolshift
