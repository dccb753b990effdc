#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/move/record.hpp"
#include "poolshift/model/store.hpp"

namespace poolshift {

/// The moves that have not ended, and the sources that have not been purged.
struct JournalContents {
    std::vector<MoveRecord> moves{};
    std::vector<Retired> retired{};
};

/// One leadership's hold on the journal. Each write is a compare-and-swap on a revision that
/// holds the epoch, so once a successor has opened the journal no write of ours can succeed.
/// After a write that failed in any way it refuses all others: what it holds in memory may be
/// wrong, and the leader must step down and open it again.
class Journal {
public:
    /// Begins a new epoch.
    Journal(Store& store, const Member& leader);

    /// These two only read, and need no leadership.
    static std::optional<Leadership> last_leader(Store& store);
    static JournalContents read(Store& store);

    Epoch epoch() const { return epoch_; }
    bool open() const { return open_; }
    void close();
    /// Grows with each write.
    std::uint64_t generation() const { return generation_; }

    /// Throws if the source or the destination is in another move.
    void require_free(const ImageSpec& source, const ImageSpec& destination) const;
    /// Returns the earlier move instead if `key` has been used.
    MoveRecord add(const MoveRecord& record, const std::string& key);
    std::optional<MoveRecord> find_by_key(const std::string& key) const;
    /// Throws if there is none.
    MoveRecord get(const std::string& id) const;
    /// Waits until the move is at rest, or for that long.
    MoveRecord await_rest(const std::string& id, Millis longest) const;
    MoveRecord modify(const std::string& id, const std::function<void(MoveRecord&)>& change);
    /// For the move's own worker: a cancel that came meanwhile is kept. Writes only a change.
    MoveRecord put(const MoveRecord& record);
    /// Oldest first.
    std::vector<MoveRecord> unfinished() const;
    /// Newest first, from before the move `after`.
    std::vector<MoveRecord> history(const std::string& after, std::size_t limit) const;

    std::vector<Member> members() const;
    std::optional<Member> member(const std::string& name) const;
    void put_member(const Member& member);
    void erase_member(const std::string& name);

    std::vector<Retired> retired() const;
    void put_retired(const Retired& retired);
    void erase_retired(const std::string& move);

    /// The result of the last scheduled audit.
    std::optional<std::string> last_audit() const;
    void put_last_audit(const std::string& report);

private:
    void commit(const std::string& object, std::map<std::string, std::string> set,
                std::vector<std::string> erase = {});
    std::optional<MoveRecord> find(const std::string& id) const;

    Store& store_;
    Epoch epoch_ = 0;
    std::atomic<bool> open_ = true;
    std::atomic<std::uint64_t> generation_ = 0;
    mutable std::recursive_mutex mutex_;
    mutable std::condition_variable_any changed_;
    std::map<std::string, std::string> revisions_;
    std::map<std::string, MoveRecord> moves_;
    std::map<std::string, Member> members_;
    std::map<std::string, Retired> retired_;
};

struct MoveKey {
    std::string move{};

    POOLSHIFT_FIELDS(move)
};

/// Hexadecimal, and ordered by time.
std::string new_move_id(Time now);

}  // namespace poolshift
