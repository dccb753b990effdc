#pragma once

#include "agents/host/level1/cutover_record.hpp"

namespace poolshift::agent::level1 {

/// What the guard must refuse for the sake of this cutover. Nothing once it has ended.
inline std::optional<std::vector<GuardEntry>> guard_entries(const CutoverRecord& record) {
    if (record.at_rest() && record.status.outcome != CutoverOutcome::needs_attention)
        return std::nullopt;
    std::vector<GuardEntry> entries;
    // The agent starts this guest itself, on whichever image it has proved right.
    if (record.restarting && !record.at_rest()) return entries;
    const auto& request = record.request;
    const auto& destination = request.relocation.to.image;
    // A guest may restart on the source during a mirror's long copy, which then backs out.
    if (record.fencing) {
        entries.push_back(
            {request.relocation.from, GuardReason::cutting_over, destination, request.move});
    }
    if (request.method == Method::mirror && !record.status.committed)
        entries.push_back({destination, GuardReason::cutting_over, destination, request.move});
    return entries;
}

}  // namespace poolshift::agent::level1
