// Takes 100,000 jobs on 1,000 hosts through the real journal and scheduler, and measures a
// takeover, a round of scheduling and a page of `list` against the number of jobs. Fails if a
// limit is broken, if the reads of a takeover or a page grow with the history, or at 1 GiB.
//
// The moves themselves end at once: the other simulation is about those.

#include <fmt/core.h>
#include <sys/resource.h>

#include "coordinator/batch/dispatcher.hpp"
#include "coordinator/fleet/heartbeats.hpp"
#include "poolshift/support/units.hpp"
#include "tests/fakes/fake_store.hpp"

namespace poolshift::testing {
namespace {

constexpr std::size_t hosts = 1000;
constexpr MoveLimits limits{64, 64, 2};

void require(bool holds, const char* otherwise) {
    if (!holds) throw Violation{otherwise};
}

template <class Work>
double milliseconds_of(const Work& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
        .count();
}

class Fleet {
public:
    Fleet() {
        journal_.emplace(store_, Member{"leader"});
        for (std::size_t host = 0; host < hosts; ++host)
            journal_->fleet.put_member(
                {fmt::format("host-{}", host), Role::agent, "", "", "", 2, 3});
    }

    void submit(std::size_t count) {
        BatchChange change{
            {.id = "batch-" + journal_->moves.new_id(world_.now()), .counts = {count}}};
        for (std::size_t index = 0; index < count; ++index) {
            const auto name = fmt::format("volume-{:036}", ++made_);
            const Route route{.plan = {.host = fmt::format("host-{}", made_ / 5 % hosts)},
                              .source = {{.name = "slow"}, name},
                              .destination = {{{.name = "fast"}, name}}};
            change.moves.push_back(new_move(journal_->moves.new_id(world_.now()),
                                            {.source = {{.name = "slow"}, name}}, route,
                                            {"drain", "admin", world_.now()}));
            change.moves.back().batch = change.batch.id;
        }
        journal_->batches.add(change.batch, [&](BatchChange& made) { made = change; });
    }

    void finish_all() {
        Dispatcher dispatcher(*journal_, world_);
        for (std::vector<std::string> due; !(due = dispatcher.due(limits)).empty();) {
            require(due.size() <= limits.fleet, "the fleet's limit is broken");
            std::map<std::string, std::size_t> on_host;
            for (const auto& id : due) {
                const auto move = journal_->moves.modify(id, [&](MoveRecord& record) {
                    record.enter(MoveState::complete, world_.now());
                });
                require(++on_host[move.route.plan.host] <= limits.host, "a host's limit is broken");
                journal_->retired.put(
                    {id, move.request.source, move.route.source, move.route.destination});
                dispatcher.finished(id);
                ++ended_;
            }
        }
        require(journal_->moves.unfinished().empty(), "a move was never started");
    }

    /// Returns how many records a takeover and a page read.
    std::size_t measure() {
        store_.reads = 0;
        journal_.reset();
        const auto takeover = milliseconds_of([&] { journal_.emplace(store_, Member{"next"}); });
        const auto scheduling = milliseconds_of([&] { Dispatcher(*journal_, world_).due(limits); });
        const auto page = milliseconds_of([&] { journal_->history.moves("", 100); });
        const auto reads = store_.reads;
        const auto beat =
            milliseconds_of([&] { Heartbeats(*journal_).answer({}, {}, real_clock().now()); });
        fmt::print("{:>10} {:>8} {:>11.0f} {:>13.1f} {:>8.1f} {:>7} {:>14.0f}\n",
                   journal_->moves.unfinished().size(), ended_, takeover, scheduling, page, reads,
                   beat);
        return reads;
    }

private:
    World world_;
    FakeStore store_{world_};
    std::optional<Journal> journal_;
    std::size_t made_ = 0;
    std::size_t ended_ = 0;
};

void run() {
    fmt::print("unfinished    ended takeover-ms scheduling-ms  list-ms   reads first-beat-ms\n");
    Fleet fleet;
    fleet.submit(1000);
    fleet.finish_all();
    fleet.submit(1000);
    const auto early = fleet.measure();
    fleet.submit(9000);
    require(fleet.measure() <= 10 * early, "reads grow faster than the unfinished jobs");
    for (int batch = 0; batch < 9; ++batch) {
        fleet.finish_all();
        fleet.submit(batch < 8 ? 10'000 : 9000);
    }
    fleet.finish_all();
    fleet.submit(1000);
    require(fleet.measure() <= early, "reads grow with the history");
    fleet.submit(9000);
    fleet.measure();
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    const auto peak = std::uint64_t(usage.ru_maxrss) * kib;
    fmt::print("peak memory {}, the simulated RADOS included\n", format_size(peak));
    require(peak < gib, "it takes 1 GiB");
}

}  // namespace
}  // namespace poolshift::testing

int main() {
    try {
        poolshift::testing::run();
    } catch (const poolshift::testing::Violation& violation) {
        fmt::print("{}\n", violation.what);
        return 1;
    }
}
