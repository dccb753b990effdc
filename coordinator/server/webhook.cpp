#include "coordinator/server/webhook.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/http/http.hpp"
#include "poolshift/support/log.hpp"

namespace poolshift {
namespace {

using std::chrono::seconds;

constexpr Millis give_up_after = std::chrono::days(1);

/// Returns why the post failed, or an empty string on success.
std::string post(const std::string& url, const std::string& name, const Notice& notice) {
    try {
        const auto status = http::post_to_web(
            {"POST", url, notice.event, {{"Idempotency-Key", name}}}, seconds(10));
        return status / 100 == 2 ? "" : fmt::format("it answered {}", status);
    } catch (const Error& error) {
        return error.what();
    }
}

}  // namespace

void Webhook::deliver(const std::string& url) {
    while (clock_.now() >= next_try_) {
        const auto oldest = notices_.oldest();
        if (!oldest) return;
        const auto& [name, notice] = *oldest;
        const auto failure = url.empty() ? "" : post(url, name, notice);
        const bool again = !failure.empty() && clock_.now() - notice.made < give_up_after;
        if (!failure.empty())
            log::warning(log::job(notice.job), fmt::format("the webhook failed{}: {}",
                                                           again ? "" : " for good", failure));
        rest_ = again ? std::clamp<Millis>(rest_ * 2, seconds(1), seconds(60)) : Millis(0);
        next_try_ = clock_.now() + rest_;
        if (!again) notices_.erase(name);
    }
}

}  // namespace poolshift
