#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "agents/host/level1/cutover.hpp"

namespace poolshift::agent::level1 {

/// The write limits that moves have put on this host's disks. Each is a lease: one that no
/// coordinator has asked for in a while is lifted, so a guest is never left slow.
class Throttles {
public:
    static constexpr Millis lease = std::chrono::seconds(30);

    explicit Throttles(const Host& host);

    void apply(const Throttle& throttle);
    /// Also for a throttle that came here with a migrating guest.
    void lift(const Throttle& throttle);
    void renew(const std::vector<std::string>& moves);
    void lift_expired();
    void lift_all();

private:
    struct Leased {
        Throttle throttle{};
        Time renewed{};
    };

    void lift_older_than(Time time);

    const Host& host_;
    /// Held over libvirt's calls, so that a lift cannot overtake the throttle that it lifts.
    std::timed_mutex change_mutex_;
    std::mutex mutex_;
    std::map<std::string, Leased> leased_;
};

}  // namespace poolshift::agent::level1
