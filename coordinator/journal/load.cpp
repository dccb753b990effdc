// Reading the journal, and taking it over.

#include <charconv>

#include "coordinator/journal/journal.hpp"

namespace poolshift {
namespace {

[[noreturn]] void refuse_unknown() {
    throw Error(code::bad_record, "it is of an unknown kind", "Run the version that wrote it.");
}

void take(Live& live, const std::string& name, const std::string& text) {
    const auto rest = name.substr(name.find('/') + 1);
    if (name.starts_with(key::move)) {
        live.moves[rest] = decode<MoveRecord>(text);
    } else if (name.starts_with(key::batch)) {
        live.batches[rest] = decode<BatchRecord>(text);
    } else if (name.starts_with(key::member)) {
        live.members[rest] = decode<Member>(text);
    } else if (name.starts_with(key::notice)) {
        live.notices[rest] = decode<Notice>(text);
    } else if (name.starts_with(key::hand_over)) {
        live.hand_overs.insert(decode<MoveKey>(text).move);
    } else if (name == key::fleet) {
        live.fleet = decode<FleetRecord>(text);
    } else if (name == key::level) {
        live.levels = decode<StoredLevel>(text).levels;
    } else if (name == key::leader) {
        decode<Member>(text);
    } else if (name == key::authority) {
        decode<trust::Authority>(text);
    } else {
        refuse_unknown();
    }
}

template <class Record>
std::optional<Record> read_one(Store& store, const std::string& name) {
    const auto text = read_record(store, Book::journal, name);
    return text ? std::optional(decode<Record>(*text)) : std::nullopt;
}

template <class Record>
std::vector<Record> read_moves(Store& store, Book book) {
    std::vector<Record> records;
    for_each_record(store, book, key::move, [&](const auto& /*name*/, const auto& text) {
        records.push_back(decode<Record>(text));
        return true;
    });
    return records;
}

}  // namespace

void check_record(Book book, const std::string& name, const std::string& text) {
    const bool past = book == Book::history;
    if (book == Book::journal ||
        (past && (name.starts_with(key::move) || name.starts_with(key::batch)))) {
        Live ignored;
        take(ignored, name, text);
    } else if (past && name.starts_with(key::entry)) {
        decode<StoredEntry>(text);
    } else if (past && name == key::audit) {
        decode<StoredAudit>(text);
    } else if (book == Book::retired && name.starts_with(key::move)) {
        decode<Retired>(text);
    } else if (book == Book::keys && name.starts_with(key::idempotency)) {
        decode<MoveKey>(text);
    } else {
        refuse_unknown();
    }
}

std::optional<FleetLevel> Journal::levels_in(Store& store) {
    const auto stored = read_one<StoredLevel>(store, key::level);
    return stored ? std::optional(stored->levels) : std::nullopt;
}

std::optional<Member> Journal::last_leader(Store& store) {
    return read_one<Member>(store, key::leader);
}

std::optional<trust::Authority> Journal::authority_in(Store& store) {
    return read_one<trust::Authority>(store, key::authority);
}

FleetRecord Journal::fleet_in(Store& store) {
    return read_one<FleetRecord>(store, key::fleet).value_or(FleetRecord{});
}

JournalContents Journal::read(Store& store) {
    if (const auto levels = levels_in(store)) adopt_level(*levels);
    return {read_moves<MoveRecord>(store, Book::journal),
            read_moves<Retired>(store, Book::retired)};
}

Live Journal::load(Store& store) {
    Live live;
    if (const auto levels = levels_in(store)) adopt_level(*levels);
    for_each_record(store, Book::journal, "", [&](const auto& name, const auto& text) {
        take(live, name, text);
        return true;
    });
    return live;
}

Store& Journal::checked(Store& store) {
    load(store);
    return store;
}

Journal::Journal(Store& store, const Member& leader, Epoch at_least)
    // Read a second time: only now can no predecessor change it.
    : store_(checked(store)), ledger_(store, at_least), live_(load(store)) {
    if (live_.levels.generation == 0) {
        // A new fleet has no earlier member to wait for.
        const int level = supported_levels().newest;
        change_levels(
            [&](const Live& /*live*/) {
                return FleetLevel{level, level, level};
            },
            Time(std::chrono::seconds(at_least)));
    }
    ledger_.commit(Book::journal, {{{key::leader, encode(leader)}}});
    for (const auto& [id, move] : live_.moves)
        images_[move.request.source] = images_[move.route.destination.image] = id;
    // Ids must grow even if this leader's clock is behind the last one's.
    for (const auto& move : moves({}, 1))
        std::from_chars(move.id.data(), move.id.data() + move.id.size(), last_id_, 16);
}

const RetiredIndex& Journal::retired() const {
    const std::scoped_lock lock(retired_mutex_);
    if (retired_loaded_) return retired_;
    for_each_record(store_, Book::retired, "", [&](const auto& /*name*/, const auto& text) {
        retired_.put(decode<Retired>(text));
        return true;
    });
    retired_loaded_ = true;
    return retired_;
}

}  // namespace poolshift
