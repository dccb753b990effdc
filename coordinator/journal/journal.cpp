#include "coordinator/journal/journal.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace poolshift {
namespace {

/// Beyond this, a webhook that takes nothing loses the newest.
constexpr std::size_t max_notices = 20'000;

/// What a heartbeat's reply says of a move.
auto news_of(const MoveRecord& move) {
    const bool guarded = move.attempt.has_value() || move.restored;
    return std::tuple(guarded ? std::optional(move.state) : std::nullopt, move.committed(),
                      move.attempt && move.attempt->request.abandon,
                      move.throttle.has_value() && !is_at_rest(move.state), move.source_retired);
}

std::string entry_key(const std::string& batch, const BatchEntry& entry) {
    return fmt::format("{}{}/{}", key::entry, batch, to_string(entry.source));
}

}  // namespace

void Journal::close() {
    ledger_.close();
    changed_.notify_all();
}

std::string Journal::new_id(Time now) {
    constexpr unsigned counter_bits = 12;
    const std::scoped_lock lock(mutex_);
    last_id_ =
        std::max(last_id_ + 1, std::uint64_t(now.time_since_epoch().count()) << counter_bits);
    return fmt::format("{:014x}", last_id_);
}

std::optional<Problem> Journal::taken(const ImageSpec& source, const ImageSpec& destination) const {
    const std::scoped_lock lock(mutex_);
    for (const auto& image : {source, destination}) {
        const auto found = images_.find(image);
        if (found == images_.end()) continue;
        const auto& id = found->second;
        return Problem{code::conflict,
                       fmt::format("{} is in move {}, which is {}", to_string(image), id,
                                   name_of(live_.moves.at(id).state)),
                       fmt::format("See `poolshift show {}`.", id)};
    }
    return std::nullopt;
}

void Journal::require_room(std::size_t moves) const {
    const std::scoped_lock lock(mutex_);
    if (live_.moves.size() + moves <= max_unfinished_moves) return;
    throw Error(code::busy,
                fmt::format("{} moves are unfinished, and there may be {}", live_.moves.size(),
                            max_unfinished_moves),
                "Wait for some to end.");
}

MoveRecord Journal::add(const MoveRecord& record) {
    const std::scoped_lock lock(mutex_);
    if (auto earlier = find_by_key(record.key)) return *earlier;
    if (const auto problem = taken(record.request.source, record.route.destination.image))
        throw Error(*problem);
    require_room(1);
    // The key first: one that names no move is as good as unused.
    if (!record.key.empty())
        ledger_.commit(Book::keys, {{{key::idempotency + record.key, encode(MoveKey{record.id})}}});
    write({record}, std::nullopt, {});
    return record;
}

std::optional<MoveRecord> Journal::find_by_key(const std::string& key) const {
    const auto text =
        key.empty() ? std::nullopt : read_record(store_, Book::keys, key::idempotency + key);
    return text ? find(decode<MoveKey>(*text).move) : std::nullopt;
}

std::optional<MoveRecord> Journal::find(const std::string& id) const {
    {
        const std::scoped_lock lock(mutex_);
        ledger_.require_open();
        if (const auto found = live_.moves.find(id); found != live_.moves.end())
            return found->second;
    }
    const auto text = read_record(store_, Book::history, key::newest_first(key::move, id));
    return text ? std::optional(decode<MoveRecord>(*text)) : std::nullopt;
}

MoveRecord Journal::get(const std::string& id) const {
    if (auto record = find(id)) return std::move(*record);
    throw Error(code::not_found, fmt::format("there is no move {}", id), "See `poolshift list`.");
}

BatchRecord Journal::batch(const std::string& id) const {
    const std::scoped_lock lock(mutex_);
    ledger_.require_open();
    if (const auto found = live_.batches.find(id); found != live_.batches.end())
        return found->second;
    if (const auto text = read_record(store_, Book::history, key::newest_first(key::batch, id)))
        return decode<BatchRecord>(*text);
    throw Error(code::not_found, "there is no " + id, "See `poolshift list --batches`.");
}

void Journal::await_rest(const std::string& id, Millis longest) const {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, longest, [&] {
        const auto found = live_.moves.find(id);
        return !open() || (found == live_.moves.end() ? !live_.batches.contains(id)
                                                      : is_at_rest(found->second.state));
    });
}

MoveRecord Journal::modify(const std::string& id, const std::function<void(MoveRecord&)>& change) {
    const std::scoped_lock lock(mutex_);
    auto before = get(id);
    auto record = before;
    change(record);
    if (has_ended(before.state)) return before;
    write({record}, std::nullopt, {});
    return record;
}

MoveRecord Journal::put(const MoveRecord& record) {
    return modify(record.id, [&](MoveRecord& stored) {
        auto merged = record;
        merged.take_orders(stored);
        stored = std::move(merged);
    });
}

void Journal::modify_batch(const std::string& id, const std::function<void(BatchChange&)>& change) {
    const std::scoped_lock lock(mutex_);
    BatchChange made{batch(id)};
    for (const auto& [move_id, move] : live_.moves) {
        if (move.batch == id) made.moves.push_back(move);
    }
    change(made);
    write(made);
}

void Journal::write(const BatchChange& change) {
    write(change.moves, change.batch, change.entries);
}

void Journal::write(const std::vector<MoveRecord>& moves, std::optional<BatchRecord> batch,
                    const std::vector<BatchEntry>& entries) {
    const std::scoped_lock lock(mutex_);
    Writes live;
    Writes past;
    std::map<std::string, Notice> notices;
    const auto notify = [&](const std::string& id, const Event& event, Time now) {
        if (!notifying_ || live_.notices.size() + notices.size() >= max_notices) return;
        const auto name = new_id(now);
        live.set[key::notice + name] = encode(notices[name] = {id, encode(event), now});
    };
    const auto place = [&](const std::string& prefix, const std::string& id, std::string text,
                           bool ended) {
        (ended ? past.set[key::newest_first(prefix, id)] : live.set[prefix + id]) = std::move(text);
        if (ended) live.erase.push_back(prefix + id);
    };
    std::vector<const MoveRecord*> changed;
    for (const auto& move : moves) {
        const auto found = live_.moves.find(move.id);
        const auto* before = found == live_.moves.end() ? nullptr : &found->second;
        if (before != nullptr && *before == move) continue;
        changed.push_back(&move);
        const bool ended = has_ended(move.state);
        const auto now = move.timeline.empty() ? Time() : move.timeline.back().at;
        place(key::move, move.id, encode(move), ended);
        if (before == nullptr && move.request.hand_over)
            live.set[key::hand_over + move.id] = encode(MoveKey{move.id});
        if (before != nullptr && before->state != move.state && is_at_rest(move.state))
            notify(move.id, {.move = job_of(move)}, now);
        const auto planned = move.route.plan.bytes_to_copy;
        const auto replanned = before == nullptr ? 0 : planned - before->route.plan.bytes_to_copy;
        if (move.batch.empty() || (!ended && replanned == 0)) continue;
        if (!batch) batch = this->batch(move.batch);
        batch->bytes_to_copy += replanned;
        if (!ended) continue;
        const auto entry = entry_of(move);
        past.set[entry_key(batch->id, entry)] = encode(StoredEntry{entry});
        batch->count(entry);
        batch->bytes_copied += move.bytes_copied;
        batch->updated = now;
    }
    if (batch) {
        for (const auto& entry : entries)
            past.set[entry_key(batch->id, entry)] = encode(StoredEntry{entry});
        place(key::batch, batch->id, encode(*batch), batch->ended());
        if (batch->ended()) notify(batch->id, {.batch = batch_of(*batch)}, batch->updated);
    }
    if (live.set.empty() && live.erase.empty()) return;
    // A crash between the two leaves the move unfinished, and its last step is done again.
    if (!past.set.empty()) ledger_.commit(Book::history, std::move(past));
    ledger_.commit(Book::journal, std::move(live));

    for (const auto* move : changed) remember(*move);
    if (batch && batch->ended()) live_.batches.erase(batch->id);
    if (batch && !batch->ended()) live_.batches[batch->id] = *batch;
    live_.notices.merge(notices);
    changed_.notify_all();
}

void Journal::remember(const MoveRecord& move) {
    const auto [place, is_new] = live_.moves.try_emplace(move.id);
    auto& kept = place->second;
    if (is_new && move.request.hand_over) live_.hand_overs.insert(move.id);
    if (news_of(kept) != news_of(move)) ++news_;
    live_.tally.bytes_copied += move.bytes_copied - std::min(move.bytes_copied, kept.bytes_copied);
    if (!has_ended(move.state)) {
        images_[move.request.source] = images_[move.route.destination.image] = move.id;
        kept = move;
        return;
    }
    ++live_.tally.ended[move.state];
    if (move.pause_ms > Millis(0)) ++live_.tally.pauses[move.pause_ms];
    images_.erase(move.request.source);
    images_.erase(move.route.destination.image);
    live_.moves.erase(place);
}

std::vector<MoveRecord> Journal::unfinished() const {
    const std::scoped_lock lock(mutex_);
    std::vector<MoveRecord> all;
    for (const auto& [id, move] : live_.moves) all.push_back(move);
    return all;
}

void Journal::close_hand_over(const std::string& id) {
    const std::scoped_lock lock(mutex_);
    if (const auto move = get(id); !has_ended(move.state)) {
        throw Error(code::conflict, fmt::format("move {} is still {}", id, name_of(move.state)),
                    "Wait for it to end.");
    }
    ledger_.commit(Book::journal, {.erase = {key::hand_over + id}});
    live_.hand_overs.erase(id);
}

void Journal::erase_notice(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    ledger_.commit(Book::journal, {.erase = {key::notice + name}});
    live_.notices.erase(name);
}

}  // namespace poolshift
