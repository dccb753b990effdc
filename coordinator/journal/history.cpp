#include "coordinator/journal/history.hpp"

#include "coordinator/journal/batches.hpp"
#include "coordinator/journal/state.hpp"

namespace poolshift {
namespace {

constexpr std::size_t erased_at_a_time = 500;

/// Holds the lock only for the live records. A job that ends between the two reads is seen twice.
template <class Record>
std::vector<Record> page_of(JournalState& state, std::map<std::string, Record> Unfinished::* part,
                            const std::string& prefix, const std::string& after,
                            std::size_t limit) {
    std::map<std::string, Record, std::greater<>> found;
    MoveJournal{state}.with_unfinished([&](const Unfinished& jobs) {
        const auto& all = jobs.*part;
        for (auto one = after.empty() ? all.end() : all.lower_bound(after);
             one != all.begin() && found.size() < limit;) {
            found.insert(*--one);
        }
    });
    std::size_t read = 0;
    for_each_record(
        state.store, JournalObject::history, prefix,
        [&](const auto& /*name*/, const auto& text) {
            auto record = decode<Record>(text);
            found.emplace(record.id, record);
            return ++read < limit;
        },
        after.empty() ? "" : key::newest_first(prefix, after), limit);
    std::vector<Record> page;
    for (auto& [id, record] : found) {
        if (page.size() < limit) page.push_back(std::move(record));
    }
    return page;
}

bool is_wanted(JournalState& state, const MoveRecord& ended) {
    const std::scoped_lock lock(state.memory);
    return state.live.jobs.hand_overs.contains(ended.id) ||
           state.live.jobs.batches.contains(ended.batch);
}

}  // namespace

std::vector<MoveRecord> History::moves(const std::string& after, std::size_t limit) const {
    return page_of(state, &Unfinished::moves, key::move, after, limit);
}

std::vector<BatchRecord> History::batches(const std::string& after, std::size_t limit) const {
    return page_of(state, &Unfinished::batches, key::batch, after, limit);
}

void History::amend(const std::string& move, const std::function<void(MoveRecord&)>& change) {
    const auto name = key::newest_first(key::move, move);
    const std::scoped_lock lock(state.mutex);
    const auto text = read_record(state.store, JournalObject::history, name);
    if (!text) return;
    auto record = decode<MoveRecord>(*text);
    change(record);
    state.writer.commit(JournalObject::history, {{{name, encode(record)}}});
}

void History::prune(Time before) {
    const auto first = first_id_at(before);
    Writes past;
    Writes keys;
    const auto flush = [&](std::size_t least) {
        if (past.erase.size() < least) return true;
        const std::scoped_lock lock(state.mutex);
        if (!keys.erase.empty()) state.writer.commit(JournalObject::keys, std::exchange(keys, {}));
        state.writer.commit(JournalObject::history, std::exchange(past, {}));
        return true;
    };
    const auto prune_move = [&](const std::string& name, const std::string& text) {
        const auto move = decode<MoveRecord>(text);
        if (is_wanted(state, move) || move.timeline.at(move.timeline.size() - 1).at >= before)
            return true;
        past.erase.push_back(name);
        if (!move.key.empty()) keys.erase.push_back(key::idempotency + move.key);
        return flush(erased_at_a_time);
    };
    const auto prune_batch = [&](const std::string& name, const std::string& text) {
        // The lock is held throughout, so that a retry cannot open the batch again meanwhile.
        const std::scoped_lock lock(state.mutex);
        const auto record = BatchJournal{state}.get(decode<BatchRecord>(text).id);
        if (!record.ended() || record.updated >= before) return true;
        past.erase.push_back(name);
        for_each_record(state.store, JournalObject::history, key::entry + record.id + "/",
                        [&](const auto& entry, const auto& /*text*/) {
                            past.erase.push_back(entry);
                            return true;
                        });
        return flush(1);
    };
    for_each_record(state.store, JournalObject::history, key::move, prune_move,
                    key::newest_first(key::move, first));
    flush(1);
    for_each_record(state.store, JournalObject::history, key::batch, prune_batch,
                    key::newest_first(key::batch, std::string(batch_id_prefix) + first));
}

std::optional<AuditReport> History::last_audit() const {
    const auto text = read_record(state.store, JournalObject::history, key::audit);
    return text ? std::optional(decode<StoredAudit>(*text).report) : std::nullopt;
}

void History::put_last_audit(const AuditReport& report) {
    const std::scoped_lock lock(state.mutex);
    state.writer.commit(JournalObject::history, {{{key::audit, encode(StoredAudit{report})}}});
}

}  // namespace poolshift
