// A release to come, for the tests of upgrades. Its types are today's, so its conversions lead
// from them to the later levels; a real one's would lead from its own types to the level before.
//
// Level 2 renames a field of the move record, and one of the cutover request: a message, which
// the move record and the agent's record hold too. Level 3 changes nothing more.

#include "poolshift/model/json.hpp"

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
    auto* request = kind == "cutover-request" ? &document
                    : kind == "cutover"       ? &document["request"]
                    : kind == "move" && document.contains("attempt")
                        ? &document["attempt"]["request"]
                        : nullptr;
    if (request != nullptr) change(*request, "max_pause_ms", "pause_budget_ms");
}

}  // namespace

std::string_view version() { return POOLSHIFT_NEWEST_LEVEL == 2 ? "92.0.0" : "93.0.0"; }

LevelRange supported_levels() { return {POOLSHIFT_NEWEST_LEVEL - 1, POOLSHIFT_NEWEST_LEVEL}; }

void json::from_level(int level, std::string_view kind, Value& document) {
    if (level >= 2) convert(kind, document, false);
}

void json::to_level(int level, std::string_view kind, Value& document) {
    if (level >= 2) convert(kind, document, true);
}

}  // namespace poolshift
