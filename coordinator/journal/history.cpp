// The part of the journal about what has ended.

#include <fmt/core.h>

#include "coordinator/journal/journal.hpp"

namespace poolshift {
namespace {

constexpr std::size_t erased_at_a_time = 500;

/// The lock is held for the live ones alone. One that ends between the two looks is seen twice.
template <class Record>
std::vector<Record> page_of(const Journal& journal, std::map<std::string, Record> Live::*part,
                            Store& store, const std::string& prefix, const std::string& after,
                            std::size_t limit) {
    std::map<std::string, Record, std::greater<>> found;
    journal.look([&](const Live& live) {
        const auto& all = live.*part;
        for (auto one = after.empty() ? all.end() : all.lower_bound(after);
             one != all.begin() && found.size() < limit;) {
            found.insert(*--one);
        }
    });
    std::size_t read = 0;
    for_each_record(
        store, Book::history, prefix,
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

}  // namespace

std::vector<MoveRecord> Journal::moves(const std::string& after, std::size_t limit) const {
    return page_of(*this, &Live::moves, store_, key::move, after, limit);
}

std::vector<BatchRecord> Journal::batches(const std::string& after, std::size_t limit) const {
    return page_of(*this, &Live::batches, store_, key::batch, after, limit);
}

std::vector<BatchEntry> Journal::entries(const std::string& batch) const {
    std::map<ImageSpec, BatchEntry> found;
    look([&](const Live& live) {
        for (const auto& [id, move] : live.moves) {
            if (move.batch == batch) found[move.request.source] = entry_of(move);
        }
    });
    for_each_record(store_, Book::history, key::entry + batch + "/",
                    [&](const auto& /*name*/, const auto& text) {
                        const auto entry = decode<StoredEntry>(text).entry;
                        found.emplace(entry.source, entry);
                        return true;
                    });
    std::vector<BatchEntry> all;
    for (auto& [source, entry] : found) all.push_back(std::move(entry));
    return all;
}

void Journal::prune(Time before) {
    // An id tells when its job began, so only the older ones are read.
    const auto first = fmt::format("{:011x}", before.time_since_epoch().count());
    Writes past;
    Writes keys;
    const auto flush = [&](std::size_t least) {
        if (past.erase.size() < least) return true;
        const std::scoped_lock lock(mutex_);
        if (!keys.erase.empty()) ledger_.commit(Book::keys, std::exchange(keys, {}));
        ledger_.commit(Book::history, std::exchange(past, {}));
        return true;
    };
    const auto prune_move = [&](const std::string& name, const std::string& text) {
        const auto move = decode<MoveRecord>(text);
        const bool wanted = look([&](const Live& live) {
            return live.hand_overs.contains(move.id) || live.batches.contains(move.batch);
        });
        if (wanted || move.timeline.at(move.timeline.size() - 1).at >= before) return true;
        past.erase.push_back(name);
        if (!move.key.empty()) keys.erase.push_back(key::idempotency + move.key);
        return flush(erased_at_a_time);
    };
    const auto prune_batch = [&](const std::string& name, const std::string& text) {
        // Held throughout, so that a retry cannot open the batch again meanwhile.
        const std::scoped_lock lock(mutex_);
        const auto record = batch(decode<BatchRecord>(text).id);
        if (!record.ended() || record.updated >= before) return true;
        past.erase.push_back(name);
        for_each_record(store_, Book::history, key::entry + record.id + "/",
                        [&](const auto& entry, const auto& /*text*/) {
                            past.erase.push_back(entry);
                            return true;
                        });
        return flush(1);
    };
    for_each_record(store_, Book::history, key::move, prune_move,
                    key::newest_first(key::move, first));
    flush(1);
    for_each_record(store_, Book::history, key::batch, prune_batch,
                    key::newest_first(key::batch, std::string(batch_id_prefix) + first));
}

void Journal::put_retired(const Retired& retired) {
    this->retired();
    const std::scoped_lock lock(mutex_);
    ledger_.commit(Book::retired, {{{key::move + retired.move, encode(retired)}}});
    retired_.put(retired);
    ++news_;
}

void Journal::erase_retired(const std::string& move) {
    retired();
    const std::scoped_lock lock(mutex_);
    ledger_.commit(Book::retired, {.erase = {key::move + move}});
    retired_.erase(move);
    ++news_;
}

std::optional<AuditReport> Journal::last_audit() const {
    const auto text = read_record(store_, Book::history, key::audit);
    return text ? std::optional(decode<StoredAudit>(*text).report) : std::nullopt;
}

void Journal::put_last_audit(const AuditReport& report) {
    const std::scoped_lock lock(mutex_);
    ledger_.commit(Book::history, {{{key::audit, encode(StoredAudit{report})}}});
}

}  // namespace poolshift
