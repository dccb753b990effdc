#include "coordinator/server/workers.hpp"

#include <fmt/core.h>
#include <malloc.h>

#include <thread>

#include "coordinator/move/act/mover.hpp"

namespace poolshift {
namespace {

std::vector<PoolSpec> pools_of(const std::string& id, const MoveJournal& moves) {
    std::vector<PoolSpec> pools;
    moves.with_unfinished([&](const Unfinished& jobs) {
        const auto move = jobs.moves.find(id);
        if (move == jobs.moves.end()) return;
        const auto& plan = move->second.route.plan;
        pools = {plan.source.pool, plan.destination.pool, filled_pool(plan)};
    });
    return pools;
}

}  // namespace

void Workers::start_due(const std::shared_ptr<void>& owner) {
    const auto settings = daemon_.config();
    journal_.notices.enable(!settings->coordinator->webhook.empty());
    for (const auto& id :
         dispatcher_.due(settings->coordinator->max_moves, hosts_.awaited_paths())) {
        try {
            std::thread([this, owner, id] { work(id, owner); }).detach();
        } catch (const std::system_error& error) {
            log::warning(log::job(id),
                         fmt::format("cannot start its worker yet: {}", error.what()));
            dispatcher_.finished(id);
        }
    }
}

void Workers::work(const std::string& id, const std::shared_ptr<void>& owner) {
    SpareConnections::Lender lender(connections_, pools_of(id, journal_.moves));
    const MoveServices services{
        journal_,
        hosts_,
        [&](OnConnect on_connect) { return lender.open(daemon_.config(), std::move(on_connect)); },
        real_clock(),
        effects_,
        *daemon_.config(),
        [&] { return dispatcher_.permit(id); },
        pacer_,
        [&] { return dispatcher_.promised(id); }};
    std::optional<Mover> mover;
    bool rested = false;
    try {
        for (mover.emplace(services, id); mover->step();) {
        }
        rested = true;
        lender.give_back(mover->spare_storage());
    } catch (const std::exception& error) {
        log::warning(log::job(id), fmt::format("left for the next leader: {}", error.what()));
    }
    // The next move starts before this one's connections are closed, which takes a while.
    dispatcher_.finished(id);
    if (rested && journal_.open()) start_due(owner);
    // Without the trim, each thread's malloc arena would keep the buffers of its last copy.
    mover.reset();
    (void)malloc_trim(0);
}

}  // namespace poolshift
