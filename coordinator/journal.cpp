#include "coordinator/journal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <random>

#include "poolshift/model/codec.hpp"

namespace poolshift {
namespace {

// What grows with the history has objects of its own, to keep each well under the 200,000 keys
// that an OSD is comfortable with.
const std::string live_object = "poolshift.journal";
const std::string history_object = "poolshift.history";
const std::string retired_object = "poolshift.retired";
const std::string keys_object = "poolshift.keys";

const std::string leader_key = "leader";
const std::string audit_key = "audit";
const std::string move_prefix = "move/";
const std::string member_prefix = "member/";
const std::string key_prefix = "key/";

constexpr std::size_t page = 1000;
constexpr std::string_view digits = "0123456789abcdef";

Epoch epoch_in(const std::string& revision) {
    Epoch epoch = 0;
    std::from_chars(revision.data(), revision.data() + revision.size(), epoch);
    return epoch;
}

/// omap lists only upward, so each digit is mirrored to put the newest first.
std::string history_key(std::string id) {
    for (char& letter : id) {
        if (const auto value = digits.find(letter); value != std::string_view::npos)
            letter = digits[digits.size() - 1 - value];
    }
    return move_prefix + id;
}

template <class Record>
std::vector<Record> load(Store& store, const std::string& object, const std::string& prefix) {
    std::vector<Record> records;
    for (std::string after;;) {
        const auto entries = store.list(object, prefix, after, page);
        for (const auto& [key, value] : entries) {
            try {
                records.push_back(decode<Record>(value));
            } catch (const Error& error) {
                throw Error(
                    error.code(),
                    fmt::format("the journal's record {} in {}: {}", key, object, error.what()),
                    error.problem().remedy);
            }
        }
        if (entries.size() < page) return records;
        after = entries.rbegin()->first;
    }
}

template <class Record>
std::vector<Record> values_of(const std::map<std::string, Record>& records) {
    std::vector<Record> values;
    values.reserve(records.size());
    for (const auto& [key, record] : records) values.push_back(record);
    return values;
}

Error deposed() { return {code::not_leader, "this coordinator no longer leads", "Ask again."}; }

}  // namespace

std::string new_move_id(Time now) {
    constexpr unsigned random_values = 0x1000;
    return fmt::format("{:011x}{:03x}", now.time_since_epoch().count(),
                       std::random_device()() % random_values);
}

std::optional<Leadership> Journal::last_leader(Store& store) {
    const auto text = store.get(live_object, leader_key);
    return text ? std::optional(decode<Leadership>(*text)) : std::nullopt;
}

JournalContents Journal::read(Store& store) {
    return {load<MoveRecord>(store, live_object, move_prefix),
            load<Retired>(store, retired_object, move_prefix)};
}

Journal::Journal(Store& store, const Member& leader) : store_(store) {
    // Refuses a journal of another level before anything is written.
    last_leader(store);
    for (const auto& object : {live_object, history_object, retired_object, keys_object}) {
        const auto& revision = revisions_[object] =
            store.get(object, Store::revision_key).value_or("");
        if (object == live_object) epoch_ = epoch_in(revision) + 1;
        if (epoch_in(revision) >= epoch_) throw deposed();
        commit(object, {});
    }
    commit(live_object, {{leader_key, encode(Leadership{false, leader.name, leader.url})}});
    // Only now can no predecessor change what is read.
    auto contents = read(store);
    for (auto& record : contents.moves) moves_[record.id] = record;
    for (auto& record : contents.retired) retired_[record.move] = record;
    for (auto& member : load<Member>(store, live_object, member_prefix))
        members_[member.name] = member;
}

void Journal::close() {
    open_ = false;
    changed_.notify_all();
}

void Journal::commit(const std::string& object, std::map<std::string, std::string> set,
                     std::vector<std::string> erase) {
    if (!open_) throw deposed();
    const auto next = fmt::format("{}:{}", epoch_, generation_ + 1);
    try {
        if (!store_.commit(object, {revisions_[object], next, std::move(set), std::move(erase)}))
            throw deposed();
    } catch (const Error& error) {
        close();
        throw Error(code::not_leader, error.what(), error.problem().remedy, Outcome::unknown);
    }
    revisions_[object] = next;
    ++generation_;
}

void Journal::require_free(const ImageSpec& source, const ImageSpec& destination) const {
    const std::scoped_lock lock(mutex_);
    for (const auto& [id, other] : moves_) {
        for (const auto& image : {source, destination}) {
            if (image != other.request.source && image != other.route.destination.image) continue;
            throw Error(code::conflict,
                        fmt::format("{} is in move {}, which is {}", to_string(image), id,
                                    name_of(other.state)),
                        fmt::format("See `poolshift show {}`.", id));
        }
    }
}

MoveRecord Journal::add(const MoveRecord& record, const std::string& key) {
    const std::scoped_lock lock(mutex_);
    if (auto earlier = find_by_key(key)) return *earlier;
    require_free(record.request.source, record.route.destination.image);
    if (find(record.id)) throw Error(code::busy, "another move got the same id", "Ask again.");
    // The key first: one that names no move is as good as unused.
    if (!key.empty()) commit(keys_object, {{key_prefix + key, encode(MoveKey{record.id})}});
    commit(live_object, {{move_prefix + record.id, encode(record)}});
    return moves_[record.id] = record;
}

std::optional<MoveRecord> Journal::find_by_key(const std::string& key) const {
    const auto text = key.empty() ? std::nullopt : store_.get(keys_object, key_prefix + key);
    return text ? find(decode<MoveKey>(*text).move) : std::nullopt;
}

std::optional<MoveRecord> Journal::find(const std::string& id) const {
    {
        const std::scoped_lock lock(mutex_);
        if (!open_) throw deposed();
        if (const auto found = moves_.find(id); found != moves_.end()) return found->second;
    }
    const auto text = store_.get(history_object, history_key(id));
    return text ? std::optional(decode<MoveRecord>(*text)) : std::nullopt;
}

MoveRecord Journal::get(const std::string& id) const {
    if (auto record = find(id)) return std::move(*record);
    throw Error(code::not_found, fmt::format("there is no move {}", id), "See `poolshift list`.");
}

MoveRecord Journal::await_rest(const std::string& id, Millis longest) const {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, longest, [&] {
        const auto found = moves_.find(id);
        return !open_ || found == moves_.end() || is_at_rest(found->second.state);
    });
    lock.unlock();
    return get(id);
}

MoveRecord Journal::modify(const std::string& id, const std::function<void(MoveRecord&)>& change) {
    const std::scoped_lock lock(mutex_);
    auto record = get(id);
    const auto before = record;
    change(record);
    if (record == before) return record;
    auto text = encode(record);
    if (has_ended(record.state)) {
        // A crash between the two leaves the move unfinished, and its last step is done again.
        commit(history_object, {{history_key(id), std::move(text)}});
        commit(live_object, {}, {move_prefix + id});
        moves_.erase(id);
    } else {
        commit(live_object, {{move_prefix + id, std::move(text)}});
        moves_[id] = record;
    }
    changed_.notify_all();
    return record;
}

MoveRecord Journal::put(const MoveRecord& record) {
    return modify(record.id, [&](MoveRecord& stored) {
        const bool cancel = stored.cancel_requested;
        stored = record;
        stored.cancel_requested = cancel;
    });
}

std::vector<MoveRecord> Journal::unfinished() const {
    const std::scoped_lock lock(mutex_);
    return values_of(moves_);
}

std::vector<MoveRecord> Journal::history(const std::string& after, std::size_t limit) const {
    std::vector<MoveRecord> records;
    for (const auto& [key, value] :
         store_.list(history_object, move_prefix, after.empty() ? "" : history_key(after), limit)) {
        records.push_back(decode<MoveRecord>(value));
    }
    return records;
}

std::vector<Member> Journal::members() const {
    const std::scoped_lock lock(mutex_);
    return values_of(members_);
}

std::optional<Member> Journal::member(const std::string& name) const {
    const std::scoped_lock lock(mutex_);
    const auto found = members_.find(name);
    return found == members_.end() ? std::nullopt : std::optional(found->second);
}

void Journal::put_member(const Member& member) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = members_.find(member.name);
        known != members_.end() && known->second == member)
        return;
    commit(live_object, {{member_prefix + member.name, encode(member)}});
    members_[member.name] = member;
}

void Journal::erase_member(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    commit(live_object, {}, {member_prefix + name});
    members_.erase(name);
}

std::vector<Retired> Journal::retired() const {
    const std::scoped_lock lock(mutex_);
    return values_of(retired_);
}

void Journal::put_retired(const Retired& retired) {
    const std::scoped_lock lock(mutex_);
    commit(retired_object, {{move_prefix + retired.move, encode(retired)}});
    retired_[retired.move] = retired;
}

void Journal::erase_retired(const std::string& move) {
    const std::scoped_lock lock(mutex_);
    commit(retired_object, {}, {move_prefix + move});
    retired_.erase(move);
}

std::optional<std::string> Journal::last_audit() const {
    return store_.get(history_object, audit_key);
}

void Journal::put_last_audit(const std::string& report) {
    const std::scoped_lock lock(mutex_);
    commit(history_object, {{audit_key, report}});
}

}  // namespace poolshift
