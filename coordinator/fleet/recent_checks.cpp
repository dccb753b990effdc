#include "coordinator/fleet/recent_checks.hpp"

#include <algorithm>

namespace poolshift {
namespace {

constexpr Millis answers_last = std::chrono::seconds(5);

}  // namespace

RecentChecks::Answers& RecentChecks::answers_of(const std::string& host) {
    auto& answers = answers_[host];
    if (const auto now = clock_.now(); now < answers.since || now - answers.since > answers_last)
        answers = {now};
    return answers;
}

void RecentChecks::check_access(const std::string& host, const AccessRequest& request) {
    std::unique_lock lock(mutex_);
    if (std::ranges::count(answers_of(host).allowed, request) > 0) return;
    lock.unlock();
    hosts_.check_access(host, request);
    lock.lock();
    answers_of(host).allowed.push_back(request);
}

std::optional<HostStack> RecentChecks::stack(const std::string& host) {
    std::unique_lock lock(mutex_);
    if (const auto& known = answers_of(host).stack) return known;
    lock.unlock();
    const auto asked = hosts_.stack(host);
    lock.lock();
    return answers_of(host).stack = asked;
}

}  // namespace poolshift
