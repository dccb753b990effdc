#include "coordinator/journal/stored.hpp"

#include "coordinator/journal/state.hpp"
#include "coordinator/records/events.hpp"

namespace poolshift {
namespace {

[[noreturn]] void refuse_unknown() {
    throw Error(code::bad_record, "it is of an unknown kind", "Run the version that wrote it.");
}

void take(LiveRecords& live, const std::string& name, const std::string& text) {
    const auto rest = name.substr(name.find('/') + 1);
    if (name.starts_with(key::move)) {
        live.jobs.moves[rest] = decode<MoveRecord>(text);
    } else if (name.starts_with(key::batch)) {
        live.jobs.batches[rest] = decode<BatchRecord>(text);
    } else if (name.starts_with(key::member)) {
        live.members[rest] = decode<Member>(text);
    } else if (name.starts_with(key::notice)) {
        live.notices[rest] = decode<Notice>(text);
    } else if (name.starts_with(key::hand_over)) {
        live.jobs.hand_overs[rest] = decode<MoveKey>(text);
    } else if (name == key::fleet) {
        live.fleet = decode<FleetRecord>(text);
    } else if (name == key::level) {
        live.levels = decode<StoredLevel>(text).levels;
    } else if (name == key::leader) {
        decode<Member>(text);
    } else if (name == key::signpost) {
        throw Error(code::not_leader, "the journal has been moved", "Ask again.");
    } else if (name == key::authority) {
        live.authority = decode<trust::Authority>(text);
    } else {
        refuse_unknown();
    }
}

template <class Record>
std::optional<Record> read_one(Store& store, const std::string& name) {
    const auto text = read_record(store, JournalObject::journal, name);
    return text ? std::optional(decode<Record>(*text)) : std::nullopt;
}

template <class Record>
std::vector<Record> read_moves(Store& store, JournalObject object) {
    std::vector<Record> records;
    for_each_record(store, object, key::move, [&](const auto& /*name*/, const auto& text) {
        records.push_back(decode<Record>(text));
        return true;
    });
    return records;
}

}  // namespace

void check_record(JournalObject object, const std::string& name, const std::string& text) {
    const bool past = object == JournalObject::history;
    if (object == JournalObject::journal ||
        (past && (name.starts_with(key::move) || name.starts_with(key::batch)))) {
        LiveRecords ignored;
        take(ignored, name, text);
    } else if (past && name.starts_with(key::entry)) {
        decode<StoredEntry>(text);
    } else if (past && name.starts_with(key::host)) {
        decode<HostRecord>(text);
    } else if (past && name.starts_with(key::missed)) {
        decode<MissedMove>(text);
    } else if (past && name == key::audit) {
        decode<StoredAudit>(text);
    } else if (object == JournalObject::retired && name.starts_with(key::move)) {
        decode<Retired>(text);
    } else if (object == JournalObject::keys && name.starts_with(key::idempotency)) {
        decode<MoveKey>(text);
    } else if (object == JournalObject::events && name.starts_with(key::event)) {
        decode<LoggedEvent>(text);
    } else if (object == JournalObject::events && name.starts_with(key::user)) {
        decode<User>(text);
    } else {
        refuse_unknown();
    }
}

std::optional<FleetLevel> stored_levels(Store& store) {
    const auto stored = read_one<StoredLevel>(store, key::level);
    return stored ? std::optional(stored->levels) : std::nullopt;
}

std::optional<Member> stored_leader(Store& store) { return read_one<Member>(store, key::leader); }

std::optional<trust::Authority> stored_authority(Store& store) {
    return read_one<trust::Authority>(store, key::authority);
}

FleetRecord stored_fleet(Store& store) {
    return read_one<FleetRecord>(store, key::fleet).value_or(FleetRecord{});
}

JournalContents stored_contents(Store& store) {
    if (const auto levels = stored_levels(store)) adopt_level(*levels);
    return {read_moves<MoveRecord>(store, JournalObject::journal),
            read_moves<Retired>(store, JournalObject::retired)};
}

LiveRecords load_live_records(Store& store) {
    LiveRecords live;
    if (const auto levels = stored_levels(store)) adopt_level(*levels);
    for_each_record(store, JournalObject::journal, "", [&](const auto& name, const auto& text) {
        take(live, name, text);
        return true;
    });
    return live;
}

}  // namespace poolshift
