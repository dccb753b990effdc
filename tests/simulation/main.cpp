// simulation COUNT [FIRST-SEED]: runs that many schedules. A count of 1 traces its schedule.

#include <fmt/core.h>

#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "poolshift/support/log.hpp"
#include "poolshift/support/parallel.hpp"
#include "tests/fakes/world.hpp"
#include "tests/simulation/schedule.hpp"

namespace poolshift::testing {
namespace {

int simulate(std::uint64_t count, std::uint64_t first, std::uint64_t failures_shown) {
    log::set_level(count == 1 ? log::Level::debug : log::Level::off);
    std::mutex mutex;
    std::map<MoveState, std::uint64_t> endings;
    std::atomic<std::uint64_t> failures = 0;
    for_each_index(count, std::thread::hardware_concurrency(), [&](std::size_t index) {
        if (failures >= failures_shown) return;
        const auto report = [&](std::string_view what) {
            ++failures;
            fmt::print("seed {0}: {1} (replay: simulation 1 {0})\n", first + index, what);
        };
        try {
            const auto ending = run_schedule(first + index, count == 1);
            const std::scoped_lock lock(mutex);
            ++endings[ending];
        } catch (const Violation& violation) {
            report(violation.what);
        } catch (const std::exception& error) {
            report(error.what());
        }
    });
    for (const auto& [state, times] : endings) fmt::print("{} {}, ", times, name_of(state));
    fmt::print("{} broke a promise\n", failures.load());
    return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace poolshift::testing

int main(int argc, char** argv) {
    const auto number = [&](int index, std::uint64_t fallback) {
        return index < argc ? std::strtoull(argv[index], nullptr, 10) : fallback;
    };
    return poolshift::testing::simulate(number(1, 10'000), number(2, 1), number(3, 10));
}
