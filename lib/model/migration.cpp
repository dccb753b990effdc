#include "poolshift/model/migration.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/model/json.hpp"

namespace poolshift {
namespace {

using Pointer = json::Value::json_pointer;

/// Returns the move's id if the record is of a cutover that level 1 left unfinished.
std::optional<std::string> unfinished_cutover(const json::Value& record) {
    const auto kind = record.value("kind", "");
    // Level 1 throttled a guest's writes as the first step of a cutover.
    if (kind == "throttle") return record.at("move").get<std::string>();
    if (kind == "cutover") {
        const std::string outcome = record.at(Pointer("/status/outcome"));
        if (outcome == "switched" || outcome == "backed-out") return std::nullopt;
        return record.at(Pointer("/request/move")).get<std::string>();
    }
    const bool began =
        record.contains("throttle") ||
        (record.contains("attempt") && !record.contains(Pointer("/attempt/request/terms")));
    if (kind != "move" || !began || json::has_ended(record)) return std::nullopt;
    return record.at("id").get<std::string>();
}

}  // namespace

bool json::has_ended(const Value& move) {
    const std::string state = move.at("state");
    return state == "complete" || state == "failed" || state == "cancelled";
}

FleetLevel migrated(FleetLevel levels) {
    for (int* level : {&levels.level, &levels.oldest, &levels.writing})
        *level = std::max(*level, 2);
    return levels;
}

void require_no_level_1_cutover(std::string_view record) try {
    const auto move = unfinished_cutover(json::Value::parse(record));
    if (!move) return;
    throw Error(
        code::unsupported_level,
        fmt::format("move {} is in a cutover of level 1, which this version cannot end", *move),
        fmt::format("Nothing was changed. Start the version that ran before, and run "
                    "`poolshift wait {0}`, or `poolshift cancel {0}`. Then start this one.",
                    *move));
} catch (const json::Value::exception&) {
    json::Place{Reading::exact, {}}.refuse("is damaged");
}

}  // namespace poolshift
