#include "coordinator/batch/orders.hpp"

#include <algorithm>
#include <set>

#include "coordinator/records/window.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/support/encoding.hpp"

namespace poolshift {
namespace {

/// Runs under the journal's lock, since another move may have taken an image during the planning.
void add_planned(MoveJournal& moves, BatchChange& change, const std::vector<PlannedEntry>& planned,
                 const Order& order) {
    moves.require_room(planned.size());
    std::vector<std::string> ids;
    for (const auto& one : planned) {
        auto entry = one.entry;
        auto& id = ids.emplace_back();
        refuse_if_taken(entry, moves);
        if (entry.state != EntryState::planned) {
            change.batch.count(entry);
            change.entries.push_back(entry);
            continue;
        }
        id = moves.new_id(order.at);
        auto& move = change.moves.emplace_back(new_move(id, one.request, one.made.route, order));
        move.batch = change.batch.id;
        move.note_guests(one.made.guests);
        if (one.parent) move.after = ids.at(*one.parent);
        change.batch.bytes_to_copy += entry.bytes_to_copy;
    }
}

void apply_order(Journal& journal, const std::string& id, const Order& order,
                 const std::function<void(BatchChange&)>& change) {
    journal.batches.modify(id, [&](BatchChange& made) {
        note_order(made.batch.orders, order);
        made.batch.updated = order.at;
        change(made);
    });
}

void require_unfinished(const BatchRecord& batch) {
    if (batch.ended())
        throw Error(code::conflict, batch.id + " has ended",
                    "Use `poolshift retry` for what is left.");
}

std::vector<PoolSpec> pools_in(const std::vector<PlannedEntry>& planned,
                               ImageSpec BatchEntry::* side) {
    constexpr std::size_t most = 20;
    std::set<PoolSpec> pools;
    for (const auto& one : planned) {
        if (const auto& pool = (one.entry.*side).pool; !pool.name.empty() && pools.size() < most)
            pools.insert({pool.cluster, pool.name});
    }
    return {pools.begin(), pools.end()};
}

bool is_left(const BatchEntry& entry) { return entry.state >= EntryState::refused; }

}  // namespace

void refuse_if_taken(BatchEntry& entry, const MoveJournal& moves) {
    if (entry.destination.name.empty()) return;
    if (const auto taken = moves.taken(entry.source, entry.destination)) entry.refuse(*taken);
}

void add_left_out(std::vector<PlannedEntry>& planned, const BatchRequest& request) {
    for (const auto& entry : request.left_out.value_or(std::vector<BatchEntry>()))
        planned.push_back(
            {.entry = {.source = entry.source, .state = entry.state, .reason = entry.reason}});
}

std::string submit_batch(Journal& journal, const BatchRequest& request, const Order& order,
                         const Planning& planning) {
    const auto digest = digest_of(encode(request));
    if (const auto earlier = journal.batches.made_from(digest)) return *earlier;
    const auto selection = select_sources(request, planning, journal);
    auto planned = plan_batch(selection.images, request, planning, journal);
    add_left_out(planned, request);
    BatchRecord batch{.id = std::string(batch_id_prefix) + journal.moves.new_id(order.at),
                      .request = request,
                      .digest = digest,
                      .counts = {planned.size()},
                      .orders = {order},
                      .updated = order.at,
                      .extra = {.warnings = warnings_of(selection, planned),
                                .changes = changes_of(planned),
                                .from = pools_in(planned, &BatchEntry::source),
                                .to = pools_in(planned, &BatchEntry::destination)}};
    batch.request.sources.clear();
    batch.request.left_out.reset();
    batch.request.approved.reset();
    return journal.batches.add(
        batch, [&](BatchChange& change) { add_planned(journal.moves, change, planned, order); });
}

void retry_batch(Journal& journal, const std::string& id, const Order& order,
                 const Planning& planning) {
    auto left = journal.batches.entries(id);
    std::erase_if(left, std::not_fn(is_left));
    std::vector<ImageSpec> sources;
    for (const auto& entry : left) sources.push_back(entry.source);
    const auto planned = plan_batch(sources, journal.batches.get(id).request, planning, journal);
    apply_order(journal, id, order, [&](BatchChange& change) {
        std::map<ImageSpec, BatchEntry> now;
        for (const auto& entry : journal.batches.entries(id)) now[entry.source] = entry;
        for (const auto& entry : left) {
            if (now[entry.source] != entry)
                throw Error(code::conflict, id + " was retried by someone else meanwhile");
            change.batch.count(entry, -1);
            change.batch.bytes_to_copy -= entry.bytes_to_copy;
        }
        for (auto& move : change.moves) {
            if (move.state == MoveState::needs_attention) request_retry(move, order.at);
        }
        change.batch.failures_accepted = change.batch.counts.failed;
        add_planned(journal.moves, change, planned, order);
    });
}

void cancel_batch(Journal& journal, const std::string& id, const Order& order) {
    apply_order(journal, id, order, [&](BatchChange& change) {
        change.batch.paused = false;
        for (auto& move : change.moves) {
            // A move that needs attention may keep a last copy, which only its own cancel removes.
            if (move.committed() || move.state == MoveState::needs_attention) continue;
            request_cancel(move, order.at);
            if (move.state == MoveState::queued && !move.restored)
                move.enter(MoveState::cancelled, order.at);
        }
    });
}

void pause_batch(Journal& journal, const std::string& id, const Order& order, bool paused) {
    apply_order(journal, id, order, [&](BatchChange& change) {
        auto& batch = change.batch;
        require_unfinished(batch);
        const auto halted = std::size_t(
            std::ranges::count(change.moves, MoveState::needs_attention, &MoveRecord::state));
        batch.paused = paused;
        if (!paused && batch.too_many_failures(halted))
            batch.failures_accepted = batch.counts.failed + halted;
    });
}

void limit_batch(Journal& journal, const std::string& id, const Order& order, const Limit& limit) {
    apply_order(journal, id, order, [&](BatchChange& change) {
        require_unfinished(change.batch);
        auto& request = change.batch.request;
        if (limit.shared.value_or(false)) {
            request.bandwidth = limit.bandwidth > 0 ? std::optional(limit.bandwidth) : std::nullopt;
            return;
        }
        request.move.bandwidth = limit.bandwidth;
        for (auto& move : change.moves) move.asked.bandwidth = limit.bandwidth;
    });
}

void reschedule_batch(Journal& journal, const std::string& id, const Order& order,
                      const std::string& window) {
    CutoverWindow::check(window, order.at);
    apply_order(journal, id, order,
                [&](BatchChange& change) { change.batch.request.window = window; });
}

}  // namespace poolshift
