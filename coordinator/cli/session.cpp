#include <fmt/core.h>

#include "coordinator/cli/commands.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/model/text.hpp"

namespace poolshift::cli {
namespace {

constexpr Millis failover_time = std::chrono::seconds(20);
/// A wait that has begun outlasts a restart of the only coordinator.
constexpr Millis restart_time = std::chrono::seconds(60);

}  // namespace

Session::Session(std::string config_option, Format format)
    : config_option_(std::move(config_option)), format_(format) {}

Config Session::config(IfAbsent absent) const { return load_config(config_option_, absent); }

std::string Session::call(const http::Request& request, Millis timeout) {
    if (!client_) client_.emplace(config(IfAbsent::fail).coordinators);
    std::optional<Time> failing_since;
    for (auto& clock = real_clock();; clock.sleep(Millis(250))) {
        try {
            auto body = client_->call(request, timeout);
            reached_ = true;
            return body;
        } catch (const Error& error) {
            if (error.code() != code::no_coordinator && error.code() != code::not_leader) throw;
            if (error.code() == code::no_coordinator && !reached_ && !failing_since) throw;
            failing_since = failing_since.value_or(clock.now());
            if (clock.now() - *failing_since > (reached_ ? restart_time : failover_time)) throw;
        }
    }
}

void Session::print(const std::string& json, const std::string& table) const {
    fmt::print("{}", format_ == Format::json ? pretty_json(json) + "\n" : table);
}

Exit exit_status_of(const Error& error) {
    if (error.code() == code::bad_request || error.code() == code::bad_config) return usage;
    return error.code() == code::no_coordinator || error.code() == code::not_leader ? unreachable
                                                                                    : failed;
}

void complain(const Problem& problem) {
    fmt::print(stderr, "poolshift: {}\n", printable(problem.message));
    if (!problem.remedy.empty()) fmt::print(stderr, "{}\n", printable(problem.remedy));
}

}  // namespace poolshift::cli
