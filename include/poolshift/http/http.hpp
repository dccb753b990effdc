#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "poolshift/model/error.hpp"
#include "poolshift/model/time.hpp"

namespace poolshift::http {

inline constexpr std::size_t max_request_bytes = 1U << 20U;
inline constexpr std::size_t max_response_bytes = 256U << 20U;
inline constexpr std::size_t max_connections = 512;
/// For a client to send its request, and again to take the response.
inline constexpr std::chrono::seconds transfer_time{10};

struct Request {
    std::string method{};
    /// The path and query, percent-encoded.
    std::string target{};
    std::string body{};
    /// With names in lower case.
    std::map<std::string, std::string> headers{};

    std::string path() const;
    std::optional<std::string> query(std::string_view name) const;
    std::string header(const std::string& name) const;
    /// Matches a route such as "POST /v1/moves/*/cancel", and returns what stood for the star.
    std::optional<std::string> match(std::string_view route) const;
};

struct Response {
    unsigned status = 200;
    /// JSON.
    std::string body{};
    std::string location{};
};

/// The status for the problem's code, and {"error": {"code", "message", "remedy"}}.
Response error_response(const Problem& problem);
[[noreturn]] void throw_no_route(const Request& request);
/// The body of a success. Otherwise throws the Error that the other side sent.
std::string body_of(Response response);

/// Serves one request a connection. Handlers run on a pool of threads, where they may block; an
/// exception becomes an error response.
class Server {
public:
    using Handler = std::function<Response(const Request&)>;

    Server(const std::string& listen, Handler handler);
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;
    ~Server();

private:
    class Impl;
    std::unique_ptr<Impl> impl_;
};

/// Throws `unreachable` if there is no response in time, with a known outcome only if the
/// request was never sent.
Response send(const std::string& url, const Request& request, Millis timeout);

}  // namespace poolshift::http
