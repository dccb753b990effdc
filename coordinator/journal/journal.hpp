#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "coordinator/journal/ledger.hpp"
#include "coordinator/journal/records.hpp"
#include "coordinator/records/batch_record.hpp"
#include "coordinator/records/retired.hpp"
#include "poolshift/trust/trust.hpp"

namespace poolshift {

/// The moves that have not ended, and the sources that have not been purged.
struct JournalContents {
    std::vector<MoveRecord> moves{};
    std::vector<Retired> retired{};
};

/// Since this leadership began.
struct Tally {
    std::map<MoveState, std::uint64_t> ended{};
    std::uint64_t bytes_copied = 0;
    /// How many ended moves had each pause.
    std::map<Millis, std::uint64_t> pauses{};
};

/// All that a leader keeps in memory. Nothing in it grows with the history.
struct Live {
    FleetLevel levels{};
    FleetRecord fleet{};
    std::map<std::string, Member> members{};
    std::map<std::string, MoveRecord> moves{};
    std::map<std::string, BatchRecord> batches{};
    std::map<std::string, Notice> notices{};
    std::set<std::string> hand_overs{};
    Tally tally{};
};

/// The member, and the others at its address: one package upgrade restarts them all.
std::set<std::string> sharing_a_host(const Live& live, const std::string& member);

struct BatchChange {
    BatchRecord batch{};
    /// Its unfinished moves, and new ones.
    std::vector<MoveRecord> moves{};
    /// The images that get no move.
    std::vector<BatchEntry> entries{};
};

/// One leadership's hold on the journal. For any number of threads.
class Journal {
public:
    /// Begins a new epoch. Throws, with nothing changed, if it cannot read a live record.
    Journal(Store& store, const Member& leader, Epoch at_least = 0);

    // These only read, and need no leadership.
    /// Nothing if there is no journal.
    static std::optional<FleetLevel> levels_in(Store& store);
    static std::optional<Member> last_leader(Store& store);
    static std::optional<trust::Authority> authority_in(Store& store);
    static FleetRecord fleet_in(Store& store);
    static JournalContents read(Store& store);

    Epoch epoch() const { return ledger_.epoch(); }
    bool open() const { return ledger_.open(); }
    void close();
    /// Grows with each change that agents must hear of.
    std::uint64_t news() const { return news_; }
    /// Makes several calls one step.
    std::unique_lock<std::recursive_mutex> lock() const { return std::unique_lock(mutex_); }

    template <class Look>
    auto look(const Look& look) const {
        const std::scoped_lock lock(mutex_);
        return look(live_);
    }

    // Moves and batches: journal.cpp.

    /// Hexadecimal, and ordered by time.
    std::string new_id(Time now);
    /// Why not, if the source or the destination is in another move.
    std::optional<Problem> taken(const ImageSpec& source, const ImageSpec& destination) const;
    void require_room(std::size_t moves) const;
    /// Returns the earlier move instead if its key has been used.
    MoveRecord add(const MoveRecord& record);
    std::optional<MoveRecord> find_by_key(const std::string& key) const;
    /// Throws if there is none.
    MoveRecord get(const std::string& id) const;
    /// Waits until the move is at rest or the batch has ended, or for that long.
    void await_rest(const std::string& id, Millis longest) const;
    MoveRecord modify(const std::string& id, const std::function<void(MoveRecord&)>& change);
    /// For the move's own worker: what an operator asked meanwhile is kept. Writes only a change.
    MoveRecord put(const MoveRecord& record);
    /// Oldest first.
    std::vector<MoveRecord> unfinished() const;
    void close_hand_over(const std::string& id);

    BatchRecord batch(const std::string& id) const;
    void modify_batch(const std::string& id, const std::function<void(BatchChange&)>& change);
    void write(const BatchChange& change);

    /// Whether a move or batch that comes to rest leaves a notice.
    void set_notifying(bool notifying) { notifying_ = notifying; }
    void erase_notice(const std::string& name);

    // What has ended: history.cpp.

    /// Newest first, from before `after`, the unfinished among the others.
    std::vector<MoveRecord> moves(const std::string& after, std::size_t limit) const;
    std::vector<BatchRecord> batches(const std::string& after, std::size_t limit) const;
    std::vector<BatchEntry> entries(const std::string& batch) const;
    /// Drops what ended before that time.
    void prune(Time before);

    /// Read when it is first needed, so that a takeover does not wait for it.
    const RetiredIndex& retired() const;
    void put_retired(const Retired& retired);
    void erase_retired(const std::string& move);

    std::optional<AuditReport> last_audit() const;
    void put_last_audit(const AuditReport& report);

    // The fleet: fleet.cpp.

    std::vector<Member> members() const;
    std::optional<Member> member(const std::string& name) const;
    /// Throws if it cannot run at the fleet's level.
    void put_member(const Member& member);
    /// In one write with the change.
    void erase_member(const std::string& name, const std::function<void(FleetRecord&)>& change);
    void modify_fleet(const std::function<void(FleetRecord&)>& change);
    std::optional<trust::Authority> authority() const { return authority_in(store_); }
    void put_authority(const trust::Authority& authority);

    /// No member can join between the rule's look and the write.
    void change_levels(const std::function<FleetLevel(const Live&)>& rule, Time now);
    /// Rewrites each record that is not at the level being written.
    void rewrite_records();

private:
    static Live load(Store& store);
    static Store& checked(Store& store);
    std::optional<MoveRecord> find(const std::string& id) const;
    void write(const std::vector<MoveRecord>& moves, std::optional<BatchRecord> batch,
               const std::vector<BatchEntry>& entries);
    void remember(const MoveRecord& move);

    Store& store_;
    Ledger ledger_;
    mutable std::recursive_mutex mutex_;
    mutable std::condition_variable_any changed_;
    Live live_;
    /// The move that each image is in, on either side.
    std::map<ImageSpec, std::string> images_;
    std::uint64_t last_id_ = 0;
    std::atomic<std::uint64_t> news_ = 0;
    std::atomic<bool> notifying_ = false;
    mutable std::mutex retired_mutex_;
    mutable bool retired_loaded_ = false;
    mutable RetiredIndex retired_;
};

/// Throws unless this program can read the record, as the kind that its key stands for.
void check_record(Book book, const std::string& name, const std::string& text);

}  // namespace poolshift
