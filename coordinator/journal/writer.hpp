#pragma once

#include <array>
#include <atomic>
#include <functional>

#include "poolshift/model/codec.hpp"
#include "poolshift/model/messages.hpp"
#include "poolshift/model/store.hpp"

namespace poolshift {

/// These are the journal's RADOS objects. What grows with the history has objects of its own, so
/// that a new leader need not read it. Version 0.2 passes over `events`.
BOOST_DEFINE_ENUM_CLASS(JournalObject, journal, history, retired, keys, events)
inline constexpr std::array journal_objects{JournalObject::journal, JournalObject::history,
                                            JournalObject::retired, JournalObject::keys,
                                            JournalObject::events};

/// These are the records' omap keys, or their prefixes.
namespace key {
inline const std::string level = "level";
inline const std::string leader = "leader";
inline const std::string fleet = "fleet";
inline const std::string authority = "authority";
inline const std::string audit = "audit";
inline const std::string move = "move/";
inline const std::string batch = "batch/";
inline const std::string entry = "entry/";
inline const std::string member = "member/";
inline const std::string host = "host/";
inline const std::string missed = "missed/";
inline const std::string notice = "notice/";
inline const std::string hand_over = "hand-over/";
inline const std::string idempotency = "key/";
inline const std::string event = "event/";
inline const std::string user = "user/";
inline const std::string signpost = "signpost";

/// Makes a history key. omap lists only upward, so each digit is mirrored to put the newest first.
std::string newest_first(const std::string& prefix, std::string id);
}  // namespace key

std::string rados_name(JournalObject object);

struct Writes {
    std::map<std::string, std::string> set{};
    std::vector<std::string> erase{};
};

/// Returns false to stop the listing.
using OnRecord = std::function<bool(const std::string& key, const std::string& text)>;

std::optional<std::string> read_record(Store& store, JournalObject object, const std::string& key);
/// A record that `visit` cannot read is named in the error.
void for_each_record(Store& store, JournalObject object, const std::string& prefix,
                     const OnRecord& visit, std::string after = {}, std::size_t page = 1000);

/// Holds one leadership's right to write. Each write is a compare-and-swap on a revision that holds
/// the epoch, so none succeeds once a successor has opened the journal. After any failed write the
/// writer refuses all others: the records in memory may be wrong, so the leader must step down and
/// open the journal again. Only one thread may write at a time.
class JournalWriter {
public:
    /// Begins a new epoch.
    JournalWriter(Store& store, Epoch at_least);

    Epoch epoch() const { return epoch_; }
    bool open() const { return open_; }
    void require_open() const;
    void close() { open_ = false; }
    void commit(JournalObject object, Writes writes);

private:
    Store& store_;
    Epoch epoch_ = 0;
    std::uint64_t writes_ = 0;
    std::atomic<bool> open_ = true;
    std::map<JournalObject, std::string> revisions_;
};

}  // namespace poolshift
