// The only file that sees Asio and Beast. The exchanges are written against any stream, so that
// TLS is one more layer where the socket is accepted and where it is connected.

#include <fmt/core.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include <thread>

#include "poolshift/http/http.hpp"
#include "poolshift/model/log.hpp"
#include "poolshift/model/url.hpp"

namespace poolshift::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace wire = beast::http;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;

constexpr std::size_t handler_threads = 32;
constexpr unsigned http_1_1 = 11;

tcp::endpoint endpoint_of(const Url& url) { return {asio::ip::make_address(url.host), url.port}; }

Request from_wire(wire::request<wire::string_body> message) {
    Request request{std::string(message.method_string()), std::string(message.target()),
                    std::move(message.body())};
    for (const auto& field : message) {
        std::string name(field.name_string());
        for (char& letter : name) letter = char(std::tolower(static_cast<unsigned char>(letter)));
        request.headers[name] = std::string(field.value());
    }
    return request;
}

template <class Message>
void finish(Message& message) {
    message.set(wire::field::content_type, "application/json");
    message.keep_alive(false);

    message.prepare_payload();
}

Response answer(const Server::Handler& handler, const Request& request) {
    try {
        // A web page can make a browser post to loopback, but not without this header.
        if (request.headers.contains("origin"))
            throw Error(code::bad_request, "requests from web pages are refused");
        return handler(request);
    } catch (const Error& error) {
        return error_response(error.problem());
    } catch (const std::exception& error) {
        log::warning("http",
                     fmt::format("{} {}: {}", request.method, request.path(), error.what()));
        return error_response({"internal", error.what(), "See the daemon's log."});
    }
}

template <class Stream>
awaitable<void> exchange(Stream& stream, const Url& url, const Request& request,
                         Response& response) {
    wire::request<wire::string_body> message(wire::string_to_verb(request.method), request.target,
                                             http_1_1);
    message.set(wire::field::host, url.authority());
    for (const auto& [name, value] : request.headers) message.set(name, value);
    message.body() = request.body;
    finish(message);
    co_await wire::async_write(stream, message, use_awaitable);

    beast::flat_buffer buffer;
    wire::response_parser<wire::string_body> parser;
    parser.body_limit(max_response_bytes);
    co_await wire::async_read(stream, buffer, parser, use_awaitable);
    response.status = parser.get().result_int();
    response.location = std::string(parser.get()[wire::field::location]);
    response.body = std::move(parser.get().body());
}

}  // namespace

class Server::Impl {
public:
    Impl(const tcp::endpoint& endpoint, Handler handler)
        : handler_(std::move(handler)), acceptor_(context_, endpoint) {
        asio::co_spawn(context_, accept(), asio::detached);
        thread_ = std::thread([this] { context_.run(); });
    }
    Impl(const Impl&) = delete;
    Impl& operator=(const Impl&) = delete;

    ~Impl() {
        context_.stop();
        thread_.join();
        pool_.stop();
        pool_.join();
    }

private:
    awaitable<void> accept() {
        for (;;) {
            try {
                beast::tcp_stream stream(co_await acceptor_.async_accept(use_awaitable));
                if (connections_ >= max_connections) continue;
                ++connections_;
                asio::co_spawn(
                    context_, serve(std::move(stream)),
                    [this](const std::exception_ptr& /*client gone*/) { --connections_; });
                continue;
            } catch (const boost::system::system_error& error) {
                log::warning("http", error.what());
            }
            asio::steady_timer rest(context_, std::chrono::milliseconds(100));
            co_await rest.async_wait(use_awaitable);
        }
    }

    awaitable<void> handle(const Request& request, Response& response) {
        response = answer(handler_, request);
        co_return;
    }

    template <class Stream>
    awaitable<void> serve(Stream stream) {
        beast::flat_buffer buffer;
        wire::request_parser<wire::string_body> parser;
        parser.body_limit(max_request_bytes);
        std::optional<Problem> refusal;
        beast::get_lowest_layer(stream).expires_after(transfer_time);
        try {
            co_await wire::async_read(stream, buffer, parser, use_awaitable);
        } catch (const boost::system::system_error& error) {
            refusal = error.code() == wire::error::body_limit
                          ? Problem{"too-large",
                                    fmt::format("a request may hold {} bytes", max_request_bytes)}
                          : Problem{code::bad_request,
                                    "cannot read the request: " + error.code().message()};
        }
        Response response;
        if (refusal) {
            response = error_response(*refusal);
        } else {
            const auto request = from_wire(parser.release());
            co_await asio::co_spawn(pool_, handle(request, response), use_awaitable);
        }
        wire::response<wire::string_body> message(wire::int_to_status(response.status), http_1_1);
        if (!response.location.empty()) message.set(wire::field::location, response.location);
        message.body() = std::move(response.body) + "\n";
        finish(message);
        beast::get_lowest_layer(stream).expires_after(transfer_time);
        co_await wire::async_write(stream, message, use_awaitable);
    }

    Handler handler_;
    std::size_t connections_ = 0;
    asio::io_context context_{1};
    asio::thread_pool pool_{handler_threads};
    tcp::acceptor acceptor_;
    std::thread thread_;
};

Server::Server(const std::string& listen, Handler handler) {
    try {
        impl_ =
            std::make_unique<Impl>(endpoint_of(Url::parse("http://" + listen)), std::move(handler));
    } catch (const boost::system::system_error& error) {
        throw Error("cannot-listen",
                    fmt::format("cannot listen on {}: {}", listen, error.code().message()),
                    "Stop what uses that port, or change `listen`.");
    }
}

Server::~Server() = default;

Response send(const std::string& url, const Request& request, Millis timeout) {
    const auto parsed = Url::parse(url);
    asio::io_context context(1);
    beast::tcp_stream stream(context);
    stream.expires_after(timeout);
    Response response;
    auto outcome = Outcome::known;
    const auto call = [&]() -> awaitable<void> {
        co_await stream.async_connect(endpoint_of(parsed), use_awaitable);
        outcome = Outcome::unknown;
        co_await exchange(stream, parsed, request, response);
    };
    asio::co_spawn(context, call(), [](const std::exception_ptr& failure) {
        if (failure) std::rethrow_exception(failure);
    });
    try {
        context.run();
    } catch (const boost::system::system_error& error) {
        const auto why =
            error.code() == beast::error::timeout ? "no answer in time" : error.code().message();
        throw Error(code::unreachable, fmt::format("{}: {}", url, why), "Check that it runs.",
                    outcome);
    }
    return response;
}

}  // namespace poolshift::http
