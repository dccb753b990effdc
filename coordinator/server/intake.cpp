#include "coordinator/server/intake.hpp"

#include <fmt/core.h>

#include "poolshift/model/storage/storage.hpp"
#include "poolshift/support/log.hpp"

namespace poolshift {

void Intake::plan(const std::function<void(const Planning&)>& use) const {
    use({*daemon.config(), journal.retired.index(), *ceph.connect(), hosts});
}

Route Intake::route(const MoveRequest& request) const {
    if (const auto taken =
            journal.moves.taken(request.source, destination_of(request, daemon.config()->types)))
        throw Error(*taken);
    Route route;
    plan([&](const Planning& planning) { route = plan_move(request, planning).route; });
    return route;
}

MoveRecord Intake::submit(const MoveRequest& request, const std::string& key,
                          const Order& order) const {
    auto record = journal.moves.find_by_key(key);
    if (!record) {
        try {
            const auto planned = route(request);
            auto fresh = new_move(journal.moves.new_id(order.at), request, planned, order);
            fresh.key = key;
            record = journal.moves.add(fresh);
            log::info(log::job(record->id),
                      fmt::format("{} asks to move {} to {}", order.by, to_string(request.source),
                                  to_string(planned.destination.image)));
        } catch (const Error&) {
            // A repeat of this request may have got in meanwhile, and be what stands in the way.
            record = journal.moves.find_by_key(key);
            if (!record) throw;
        }
    }
    if (record->request != request) {
        throw Error(
            code::conflict,
            fmt::format("that idempotency key belongs to move {}, which was asked for differently",
                        record->id),
            "Use a new key for each move.");
    }
    return *record;
}

}  // namespace poolshift
