// A release to come, for the tests of upgrades. Its types are today's, so its conversions lead
// from them to the later levels; a real one's would lead from its own types to the level before.
//
// Level 4 renames a field of the move record, and one of the cutover request: a message, which
// the move record, the agent's record and the claim hold too. Level 5 changes nothing more.

#include "poolshift/model/level_2.hpp"

namespace poolshift {
namespace {

void rename(json::Value& object, const std::string& from, const std::string& to) {
    if (!object.contains(from))
        throw Error(code::bad_record, "the field '" + from + "' is missing");
    object[to] = object[from];
    object.erase(from);
}

void convert(std::string_view kind, json::Value& document, bool up) {
    const auto change = [up](json::Value& object, const char* old, const char* next) {
        rename(object, up ? old : next, up ? next : old);
    };
    if (kind == "move") change(document, "bytes_copied", "bytes_written");
    const auto change_request = [&](json::Value& request) {
        change(request, "max_pause_ms", "pause_budget_ms");
    };
    if (kind == "cutover-request") change_request(document);
    if (kind == "claim") change_request(document["request"]);
    if (kind == "move" && document.contains("attempt"))
        change_request(document["attempt"]["request"]);
    if (kind != "guest-cutover") return;
    for (auto& disk : document["disks"]) change_request(disk["request"]);
}

}  // namespace

std::string_view version() { return POOLSHIFT_NEWEST_LEVEL == 4 ? "94.0.0" : "95.0.0"; }

LevelRange supported_levels() { return {POOLSHIFT_NEWEST_LEVEL - 1, POOLSHIFT_NEWEST_LEVEL}; }

void json::from_level(int level, std::string_view kind, Value& document) {
    if (level <= 2) from_level_2(kind, document);
    if (level >= 4) convert(kind, document, false);
}

int json::to_level(int level, std::string_view kind, Value& document) {
    if (level >= 4) convert(kind, document, true);
    return level;
}

}  // namespace poolshift
