#include <fmt/core.h>

#include <algorithm>
#include <boost/asio/detached.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <list>
#include <set>
#include <thread>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include "poolshift/http/http.hpp"
#include "poolshift/http/tls.hpp"
#include "poolshift/support/log.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/url.hpp"

namespace poolshift::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace wire = beast::http;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;

constexpr unsigned http_1_1 = 11;

bool is_own_name(const std::string& host) {
    const auto label = [](const std::string& name) {
        return lower_case(name.substr(0, name.find('.')));
    };
    return !is_address(host) && label(host) != "localhost" && label(host) == label(own_host_name());
}

std::set<tcp::endpoint> endpoints_of(asio::io_context& context, const Url& url) {
    std::set<tcp::endpoint> all;
    for (const auto& found : tcp::resolver(context).resolve(url.host, std::to_string(url.port),
                                                            tcp::resolver::numeric_service))
        all.insert(found.endpoint());
    // Debian's /etc/hosts gives a host's own name the address 127.0.1.1. Others know it by another.
    const auto is_loopback = [](const tcp::endpoint& one) { return one.address().is_loopback(); };
    if (is_own_name(url.host) && std::ranges::all_of(all, is_loopback))
        return {{tcp::v4(), url.port}, {tcp::v6(), url.port}};
    return all;
}

/// Listens on each of the name's addresses that this host has, and throws if it has none.
std::list<tcp::acceptor> listen_on(asio::io_context& context, const Url& url) {
    const auto endpoints = endpoints_of(context, url);
    std::list<tcp::acceptor> acceptors;
    auto left = endpoints.size();
    for (const auto& endpoint : endpoints) {
        try {
            tcp::acceptor acceptor(context, endpoint.protocol());
            acceptor.set_option(tcp::acceptor::reuse_address(true));
            if (endpoints.size() > 1 && endpoint.address().is_v6())
                acceptor.set_option(asio::ip::v6_only(true));
            acceptor.bind(endpoint);
            acceptor.listen();
            acceptors.push_back(std::move(acceptor));
        } catch (const boost::system::system_error& error) {
            if (--left == 0 || error.code() == asio::error::address_in_use) throw;
            log::warning("http",
                         fmt::format("cannot listen on {}: {}", endpoint.address().to_string(),
                                     error.code().message()));
        }
    }
    return acceptors;
}

Request from_wire(wire::request<wire::string_body> message) {
    Request request{std::string(message.method_string()), std::string(message.target()),
                    std::move(message.body())};
    for (const auto& field : message)
        request.headers[lower_case(std::string(field.name_string()))] = std::string(field.value());
    return request;
}

Response answer(const Server::Handler& handler, const Request& request) {
    try {
        // A web page can make a browser post with its client certificate, but only with an Origin.
        if (request.headers.contains("origin"))
            throw Error(code::bad_request, "requests from web pages are refused");
        return handler(request);
    } catch (const Error& error) {
        return error_response(error.problem());
    } catch (const std::exception& error) {
        log::warning("http",
                     fmt::format("{} {}: {}", request.method, request.path(), error.what()));
        return error_response({code::internal, error.what()});
    }
}

Problem unreadable(const boost::system::error_code& error) {
    if (error != wire::error::body_limit)
        return {code::bad_request, "cannot read the request: " + error.message()};
    return {code::too_large, fmt::format("a request may hold {} bytes", max_request_bytes)};
}

/// Closing with unread input sends a reset, which would overtake the reason for a refusal.
awaitable<void> linger(beast::tcp_stream& stream) {
    stream.socket().shutdown(tcp::socket::shutdown_send);
    stream.expires_after(std::chrono::seconds(1));
    std::string ignored(1U << 14U, '\0');
    for (;;) co_await stream.async_read_some(asio::buffer(ignored), use_awaitable);
}

}  // namespace

class Server::Impl {
public:
    Impl(const Url& url, Tls* tls, Handler handler, std::function<void()> pulse)
        : tls_(tls),
          handler_(std::move(handler)),
          pulse_(std::move(pulse)),
          acceptors_(listen_on(context_, url)) {
        for (auto& acceptor : acceptors_)
            asio::co_spawn(context_, accept(acceptor), asio::detached);
        if (pulse_) asio::co_spawn(context_, beat(), asio::detached);
        thread_ = std::thread([this] { context_.run(); });
    }
    Impl(const Impl&) = delete;
    Impl& operator=(const Impl&) = delete;

    ~Impl() {
        context_.stop();
        thread_.join();
        for (auto* lane : {&members_, &admins_, &waiting_, &others_}) lane->threads.reset();
    }

private:
    struct Connection {
        beast::tcp_stream stream;
        bool known = false;
        /// A handler is working on this connection's request.
        bool served = false;
        bool kept = false;
        Time opened = real_clock().now();
    };

    /// Each kind of request has threads and a share of the connections to itself, so that neither
    /// heartbeats nor an admin's commands wait behind any number of other clients.
    struct Lane {
        std::size_t most = 0;
        std::size_t requests = 0;
        std::optional<asio::thread_pool> threads{};
    };

    Lane& lane_of(const Request& request) {
        if (is_member(request.peer.role)) return members_;
        if (request.query("wait_ms")) return waiting_;
        const auto role = request.peer.role;
        return role == Role::admin || role == Role::operator_ ? admins_ : others_;
    }

    awaitable<void> beat() {
        for (asio::steady_timer timer(context_);;) {
            pulse_();
            timer.expires_after(std::chrono::seconds(1));
            co_await timer.async_wait(use_awaitable);
        }
    }

    /// At the limit, closes the oldest idle connection of the unknown clients or of the known
    /// peers, whichever group has more. So no client can keep others out by being slow.
    bool make_room() {
        if (connections_.size() < max_connections) return true;
        const auto idlers = [&](bool known) {
            return [known](const auto& entry) {
                return !entry.second->served && entry.second->known == known;
            };
        };
        const bool known = std::ranges::count_if(connections_, idlers(true)) >
                           std::ranges::count_if(connections_, idlers(false));
        const auto oldest = std::ranges::find_if(connections_, idlers(known));
        if (oldest == connections_.end()) return false;
        oldest->second->stream.close();
        connections_.erase(oldest);
        return true;
    }

    awaitable<void> accept(tcp::acceptor& acceptor) {
        for (;;) {
            try {
                auto socket = co_await acceptor.async_accept(use_awaitable);
                if (!make_room()) continue;
                const auto number = ++accepted_;
                const auto connection = connections_[number] =
                    std::make_shared<Connection>(beast::tcp_stream(std::move(socket)));
                asio::co_spawn(context_, serve(*connection),
                               [this, number, connection](const std::exception_ptr& /*gone*/) {
                                   connections_.erase(number);
                               });
                continue;
            } catch (const boost::system::system_error& error) {
                log::warning("http", error.what());
            }
            asio::steady_timer rest(context_, std::chrono::milliseconds(100));
            co_await rest.async_wait(use_awaitable);
        }
    }

    awaitable<void> serve(Connection& connection) {
        connection.stream.socket().set_option(tcp::no_delay(true));
        connection.stream.expires_after(transfer_time);
        if (tls_ == nullptr) {
            co_await exchange(connection.stream, connection, nullptr);
        } else {
            asio::ssl::context settings(tls_->new_reference());
            asio::ssl::stream<beast::tcp_stream&> secure(connection.stream, settings);
            try {
                co_await secure.async_handshake(asio::ssl::stream_base::server, use_awaitable);
                connection.known = true;
            } catch (const boost::system::system_error& error) {
                log::debug("http", error.what());
            }
            const std::function<Peer()> peer = [&] {
                return trust::describe(*SSL_get0_peer_certificate(secure.native_handle()));
            };
            for (bool more = connection.known; more;)
                more = co_await exchange(secure, connection, &peer);
        }
        co_await linger(connection.stream);
    }

    awaitable<void> handle(const Request& request, Response& response) {
        response = answer(handler_, request);
        co_return;
    }

    /// Returns true if the connection stays open for another request.
    template <class Stream>
    awaitable<bool> exchange(Stream& stream, Connection& connection,
                             const std::function<Peer()>* peer) {
        beast::flat_buffer buffer;
        wire::request_parser<wire::string_body> parser;
        parser.body_limit(max_request_bytes);
        Response response;
        bool keep = false;
        try {
            co_await wire::async_read(stream, buffer, parser, use_awaitable);
            const bool asks_to_keep = parser.keep_alive() && buffer.size() == 0;
            auto request = from_wire(parser.release());
            if (peer != nullptr) request.peer = (*peer)();
            request.arrived = real_clock().now();
            // A client that follows a job would otherwise make four handshakes a second.
            const bool may_keep =
                is_member(request.peer.role) || (peer != nullptr && request.method == "GET");
            auto& lane = lane_of(request);
            if (lane.requests >= lane.most)
                throw Error(code::busy, "too many requests are waiting", "Ask again.");
            if (!lane.threads) lane.threads.emplace(tls_ == nullptr ? 2 : handler_threads);
            connection.served = true;
            ++lane.requests;
            co_await asio::co_spawn(*lane.threads, handle(request, response), use_awaitable);
            --lane.requests;
            connection.served = false;
            keep = asks_to_keep && may_keep &&
                   can_idle_before(std::min(connection.opened + keep_time, request.peer.expires));
        } catch (const boost::system::system_error& error) {
            // The client of an idle connection would take a refusal for its next request's answer.
            if (connection.kept && !parser.got_some()) throw;
            response = error_response(unreadable(error.code()));
        } catch (const Error& error) {
            response = error_response(error.problem());
        }
        wire::response<wire::string_body> message(wire::int_to_status(response.status), http_1_1);
        if (!response.location.empty()) message.set(wire::field::location, response.location);
        message.body() = std::move(response.body);
        if (!message.body().ends_with('\n')) message.body() += '\n';
        message.set(wire::field::content_type, response.type);
        message.keep_alive(keep);
        message.prepare_payload();
        connection.stream.expires_after(transfer_time);
        co_await wire::async_write(stream, message, use_awaitable);
        connection.stream.expires_after(transfer_time);
        connection.kept = keep;
        co_return keep;
    }

    Tls* tls_;
    Handler handler_;
    std::function<void()> pulse_;
    asio::io_context context_{1};
    /// The oldest connection comes first.
    std::map<std::uint64_t, std::shared_ptr<Connection>> connections_;
    Lane members_{max_connections};
    // These three lanes together leave some connections free for the members.
    Lane admins_{max_connections / 8};
    Lane waiting_{max_connections / 2};
    Lane others_{max_connections / 4};
    std::uint64_t accepted_ = 0;
    std::list<tcp::acceptor> acceptors_;
    std::thread thread_;
};

Server::Server(const std::string& listen, Tls* tls, Handler handler, std::function<void()> pulse) {
    try {
        impl_ = std::make_unique<Impl>(Url::parse("https://" + listen), tls, std::move(handler),
                                       std::move(pulse));
    } catch (const boost::system::system_error& error) {
        throw Error(code::cannot_listen,
                    fmt::format("cannot listen on {}: {}", listen, error.code().message()));
    }
}

Server::~Server() = default;

}  // namespace poolshift::http
