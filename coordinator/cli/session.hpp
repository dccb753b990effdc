#pragma once

#include <functional>
#include <optional>
#include <string>

#include "poolshift/config/config.hpp"
#include "poolshift/http/leader_client.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/program/command.hpp"

namespace poolshift::cli {

enum Exit : int {
    done = 0,
    failed = 1,
    usage = 2,
    unreachable = 3,
    timed_out = 4,
    wrong_level = 78
};

BOOST_DEFINE_ENUM_CLASS(Format, table, json, plugin, csv)

/// A session has what every command needs: the common options, and a client for the leader.
class Session {
public:
    using Action = std::function<int()>;

    /// Adds a command that has the common options. A command without an action is a group. `also`
    /// is an output format that it offers besides the table and JSON.
    Command add(Command& parent, const std::string& name, const std::string& help,
                const Action& action = {}, Format also = Format::table);
    void add_common(Command& command, const std::vector<std::string>& formats);
    /// Looks for `--format json` ahead of the parser, so that a usage error can be JSON too.
    void find_format(const std::vector<std::string>& words);
    /// Runs the command that the command line chose.
    int run() const { return chosen_(); }

    Format format() const { return format_; }
    Config config(IfAbsent absent = IfAbsent::fail) const;
    /// Uses a token's identity and coordinators in place of the configuration's.
    void use(const trust::Identity& identity, const std::vector<std::string>& coordinators);
    http::Tls& tls();
    http::LeaderClient& client();
    /// Keeps trying through a change of leader, so the request must be safe to repeat.
    std::string call(http::Request request, Millis timeout = std::chrono::seconds(10));
    /// Prints the JSON, or else the table.
    void print(const std::string& json, const std::string& table) const;

    template <class Reply>
    Reply get(const std::string& route, Millis timeout = std::chrono::seconds(10)) {
        return decode<Reply>(call({"GET", route}, timeout));
    }

    template <class Reply, class Body>
    Reply post(const std::string& route, const Body& body,
               Millis timeout = std::chrono::seconds(10)) {
        return decode<Reply>(call({"POST", route, encode(body)}, timeout));
    }

private:
    void renew_if_due();

    std::string config_option_;
    std::string note_;
    Format format_ = Format::table;
    Action chosen_;
    std::optional<http::Tls> tls_;
    std::optional<http::LeaderClient> client_;
    bool reached_ = false;
};

Exit exit_status_of(const Error& error);
/// Prints the cause and the remedy on standard error.
void complain(std::string_view cause, std::string_view remedy = {});
void complain(const Problem& problem);
/// Reads a file, or standard input for "-".
std::string read_input(const std::string& path, std::size_t max_bytes);

}  // namespace poolshift::cli
