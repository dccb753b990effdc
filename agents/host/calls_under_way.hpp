#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>

namespace poolshift::agent {

/// The domains for which a cutover is between its look at QEMU and a call that changes QEMU.
/// libvirt would hand that call to a QEMU that was started meanwhile, so none may be.
class CallsUnderWay {
public:
    /// The domain is among them while the result lives.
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
