#include "coordinator/cli/session.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "coordinator/records/events.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/url.hpp"

#include <algorithm>
#include <array>

namespace poolshift::cli {
namespace {

constexpr Millis failover_time = std::chrono::seconds(20);
/// A wait that has begun outlasts a restart of the only coordinator.
constexpr Millis restart_time = std::chrono::seconds(60);

}  // namespace

void Session::add_common(Command& command, const std::vector<std::string>& formats) {
    command
        .text("--config", "FILE", "Configuration; else POOLSHIFT_CONF, else /etc/poolshift/",
              config_option_)
        .text("--note", "TEXT", "Recorded with a change, such as its ticket", note_)
        .one("--format", "FORMAT", "Default: table",
             [this](const auto& text) { format_ = enum_named<Format>(text).value_or(format_); })
        .among(formats);
}

void Session::find_format(const std::vector<std::string>& words) {
    if (!std::ranges::search(words, std::array{"--format", "json"}, {}, {},
                             [](const char* word) { return std::string(word); })
             .empty() ||
        std::ranges::count(words, "--format=json") > 0)
        format_ = Format::json;
}

Command Session::add(Command& parent, const std::string& name, const std::string& help,
                     const Action& action, Format also) {
    const std::function<void()> choose = [this, action, also] {
        if (format_ > Format::json && format_ != also) {
            throw Error(code::bad_request,
                        fmt::format("--format {} is only for {}", name_of(format_),
                                    format_ == Format::csv ? "show and events" : "verify"));
        }
        chosen_ = action;
    };
    auto command = parent.add(name, help, action ? choose : nullptr);
    std::vector<std::string> formats{"table", "json"};
    if (also != Format::table) formats.emplace_back(name_of(also));
    add_common(command, formats);
    return command;
}

Config Session::config(IfAbsent absent) const { return load_config(config_option_, absent); }

void Session::use(const trust::Identity& identity, const std::vector<std::string>& coordinators) {
    client_.emplace(tls_.emplace(identity), coordinators);
}

http::Tls& Session::tls() { return tls_ ? *tls_ : tls_.emplace(config().identity); }

http::LeaderClient& Session::client() {
    if (client_) return *client_;
    const auto coordinators = config().coordinators;
    return client_.emplace(tls(), coordinators);
}

void Session::renew_if_due() {
    if (tls().folder().empty() || access(tls().folder().c_str(), W_OK) != 0) return;
    // A member's daemon brings its own files up to date.
    const bool replaced = client().trusts_differently() && !is_member(tls().self().role);
    if (!replaced && !tls().self().due_for_renewal(real_clock().now())) return;
    try {
        client().renew({});
    } catch (const Error& error) {
        if (error.code() != code::no_authority)
            complain(std::string("cannot renew the certificate: ") + error.what());
    }
}

std::string Session::call(http::Request request, Millis timeout) {
    if (!note_.empty()) request.headers[note_header] = percent_encode(note_);
    std::optional<Time> failing_since;
    for (auto& clock = real_clock();; clock.sleep(Millis(250))) {
        try {
            auto body = client().call(request, timeout);
            if (!std::exchange(reached_, true)) renew_if_due();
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
    static_cast<void>(std::fflush(stdout));
}

Exit exit_status_of(const Error& error) {
    if (error.code() == code::bad_request || error.code() == code::bad_config) return usage;
    if (error.code() == code::unsupported_level) return wrong_level;
    return error.code() == code::no_coordinator || error.code() == code::not_leader ? unreachable
                                                                                    : failed;
}

void complain(std::string_view cause, std::string_view remedy) {
    fmt::print(stderr, "poolshift: {}\n", printable(cause));
    if (!remedy.empty()) fmt::print(stderr, "{}\n", printable(remedy));
}

void complain(const Problem& problem) {
    complain(problem.message, problem.remedy);
    fmt::print(stderr, "Error code: {}\n", printable(problem.code));
}

std::string read_input(const std::string& path, std::size_t max_bytes) {
    try {
        if (auto text = read_file(path == "-" ? "/dev/stdin" : path, max_bytes))
            return std::move(*text);
    } catch (const Error& error) {
        throw Error(code::bad_request, error.what());
    }
    throw Error(code::bad_request, "there is no file " + path);
}

}  // namespace poolshift::cli
