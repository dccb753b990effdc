// Level 1 copies its last diff under the suspended guest, so it must foresee how long that takes.

#include <algorithm>

#include "coordinator/move/level1/level1.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::level1 {
namespace {

// Somewhat slower than the lab. A cutover that overruns anyway backs out,
// and the comparison that follows costs far more than another round would have.
constexpr Millis fixed_pause{400};
constexpr std::uint64_t pause_ms_per_tib = 15;
constexpr std::uint64_t extents_per_second = 1250;
constexpr std::uint64_t bytes_per_second = 100 * mib;

}  // namespace

Millis expected_pause(Method method, std::uint64_t image_size) {
    return method == Method::mirror ? std::chrono::seconds(2) : estimate_pause(image_size);
}

Millis estimate_pause(std::uint64_t image_size, const Backlog& backlog) {
    const auto work = image_size / gib * pause_ms_per_tib / kib +
                      backlog.extents * 1000 / extents_per_second +
                      backlog.bytes * 1000 / bytes_per_second;
    return fixed_pause + backlog.scan_time + Millis(work);
}

IoLimits throttled_limits(const IoLimits& original, Millis spare_pause, int step) {
    // A round lasts a few seconds, and its backlog should fill half of the spare time.
    constexpr std::uint64_t round_seconds = 3;
    const auto share = [&](std::uint64_t per_second, std::uint64_t least) {
        return std::max(least,
                        (per_second * std::uint64_t(spare_pause.count()) / 1000 / round_seconds) >>
                            unsigned(step));
    };
    // libvirt refuses a write limit beside a total one.
    const auto lower = [](std::uint64_t& writes, std::uint64_t& total, std::uint64_t wanted) {
        auto& limit = total > 0 ? total : writes;
        limit = limit > 0 ? std::min(limit, wanted) : wanted;
    };
    IoLimits limits = original;
    lower(limits.write_iops, limits.total_iops, share(extents_per_second, 20));
    lower(limits.write_bytes, limits.total_bytes, share(bytes_per_second, mib));
    return limits;
}

}  // namespace poolshift::level1
