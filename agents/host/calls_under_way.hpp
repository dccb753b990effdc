#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>

namespace poolshift::agent {

/// Lists the domains whose QEMU a cutover has checked and is about to change. libvirt would hand
/// that call to a QEMU that was started meanwhile, so the guard refuses to start these domains.
class CallsUnderWay {
public:
    /// Lists the domain for as long as the result lives.
    [[nodiscard]] std::shared_ptr<void> add(const std::string& uuid) {
        const std::scoped_lock lock(mutex_);
        return {nullptr, [this, entry = domains_.insert(uuid)](void* /*nothing*/) {
                    const std::scoped_lock again(mutex_);
                    domains_.erase(entry);
                }};
    }

    bool has(const std::string& uuid) {
        const std::scoped_lock lock(mutex_);
        return domains_.contains(uuid);
    }

private:
    std::mutex mutex_;
    std::multiset<std::string> domains_;
};

}  // namespace poolshift::agent
