#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "poolshift/model/peer.hpp"
#include "poolshift/support/error.hpp"
#include "poolshift/support/time.hpp"

namespace poolshift::http {

inline constexpr std::size_t max_request_bytes = 1U << 20U;
inline constexpr std::size_t max_response_bytes = 256U << 20U;
inline constexpr std::size_t max_connections = 512;
/// Members, admins, other users, and requests that ask to wait each get this many threads.
inline constexpr std::size_t handler_threads = 32;
/// A client has this long to send its request, and as long again to take the response.
inline constexpr std::chrono::seconds transfer_time{10};
/// A connection is kept at most this long, since only a handshake checks a certificate's chain.
inline constexpr std::chrono::seconds keep_time{30};

inline constexpr auto json_type = "application/json";

/// Returns whether a connection may wait for another request, which must come before `limit`.
inline bool can_idle_before(Time limit) { return real_clock().now() + transfer_time < limit; }

class Tls;

struct Parameter {
    std::string_view name{};
    /// The parameter's value is `true` or `false`.
    bool flag = false;
};

struct Request {
    std::string method{};
    /// The target is the path and query, percent-encoded.
    std::string target{};
    std::string body{};
    /// The headers' names are in lower case.
    std::map<std::string, std::string> headers{};
    /// The server sets this to the sender.
    Peer peer{};
    /// The request does no harm if it arrives twice or late, so it may use a kept connection.
    bool repeatable = false;
    Time arrived{};

    std::string path() const;
    std::optional<std::string> query(std::string_view name) const;
    bool flag(std::string_view name) const { return query(name) == "true"; }
    /// Returns a warning for each query parameter that has no effect. `known` lists those that do.
    std::vector<std::string> ignored_parameters(const std::vector<Parameter>& known) const;
    std::string header(const std::string& name) const;
    /// Matches a route such as "POST /v1/moves/*/cancel", and returns what stood for the star.
    std::optional<std::string> match(std::string_view route) const;
};

struct Response {
    unsigned status = 200;
    std::string body{};
    std::string location{};
    std::string type = json_type;
};

/// Returns the status for the problem's code, with {"error": {"code", "message", "remedy"}}.
Response error_response(const Problem& problem);
[[noreturn]] void throw_no_route(const Request& request);
/// Returns the body of a success. Otherwise throws the Error that the other side sent.
std::string body_of(Response response);

/// Keeps a connection open only for a member of the fleet. Handlers run on a pool of threads, where
/// they may block; an exception becomes an error response.
class Server {
public:
    using Handler = std::function<Response(const Request&)>;

    /// Without `tls` it serves anyone, in the clear. Its event loop calls `pulse` each second.
    Server(const std::string& listen, Tls* tls, Handler handler, std::function<void()> pulse = {});
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;
    ~Server();

private:
    class Impl;
    std::unique_ptr<Impl> impl_;
};

struct Callee {
    std::string url{};
    /// Throws if the request must not go to that peer. This stands in for a check of host names.
    std::function<void(const Peer&)> check{};
};

/// Threads may share a client.
class Client {
public:
    explicit Client(Tls& tls);
    Client(const Client&) = delete;
    Client& operator=(const Client&) = delete;
    ~Client();

    /// Throws `unreachable` if there is no response in time, with a known outcome only if the
    /// request was never sent.
    Response send(const Callee& callee, const Request& request, Millis timeout);

private:
    class Channel;

    std::unique_ptr<Channel> take(const std::string& url);
    void keep(std::unique_ptr<Channel> channel);

    Tls& tls_;
    std::mutex mutex_;
    std::vector<std::unique_ptr<Channel>> kept_;
};

/// Posts to a service that is not poolshift's, and returns the answer's status. Follows no
/// redirect. `request.target` is a whole http or https URL. It may hold a secret, so no error names
/// it.
unsigned post_to_web(const Request& request, Millis timeout);

}  // namespace poolshift::http
