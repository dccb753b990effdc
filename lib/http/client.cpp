#include <fmt/core.h>

#include "wire.hpp"

namespace poolshift::http {
namespace {

using Stream = asio::ssl::stream<beast::tcp_stream>;

awaitable<void> exchange(Stream& stream, const Url& url, const Request& request,
                         Response& response) {
    wire::request<wire::string_body> message(wire::string_to_verb(request.method), request.target,
                                             http_1_1);
    message.set(wire::field::host, url.authority());
    for (const auto& [name, value] : request.headers) message.set(name, value);
    message.body() = request.body;
    finish(message, json_type);
    co_await wire::async_write(stream, message, use_awaitable);

    beast::flat_buffer buffer;
    wire::response_parser<wire::string_body> parser;
    parser.body_limit(max_response_bytes);
    co_await wire::async_read(stream, buffer, parser, use_awaitable);
    response.status = parser.get().result_int();
    response.location = std::string(parser.get()[wire::field::location]);
    response.body = std::move(parser.get().body());
}

Error failure(const std::string& url, Stream& stream, const boost::system::error_code& error,
              Outcome outcome) {
    if (error.category() != asio::error::get_ssl_category()) {
        return {code::unreachable,
                fmt::format("{}: {}", url,
                            error == beast::error::timeout ? "no answer in time" : error.message()),
                "Check that it runs.", outcome};
    }
    const auto verdict = SSL_get_verify_result(stream.native_handle());
    return {
        code::untrusted,
        verdict == X509_V_OK ? fmt::format("{} refuses this certificate: {}", url, error.message())
                             : fmt::format("the certificate of {} is refused: {}", url,
                                           X509_verify_cert_error_string(verdict)),
        "Check both clocks. Enrol whichever is expired or foreign with `poolshift join`.", outcome};
}

}  // namespace

Response send(Tls& tls, const Callee& callee, const Request& request, Millis timeout) {
    const auto url = Url::parse(callee.url);
    asio::io_context context(1);
    asio::ssl::context settings(tls.new_reference());
    Stream stream(context, settings);
    Response response;
    auto outcome = Outcome::known;
    const auto call = [&]() -> awaitable<void> {
        const auto addresses = resolve(context, url);
        stream.next_layer().expires_after(timeout);
        co_await stream.next_layer().async_connect(addresses, use_awaitable);
        stream.next_layer().socket().set_option(tcp::no_delay(true));
        co_await stream.async_handshake(Stream::client, use_awaitable);
        callee.check(peer_of(stream));
        outcome = Outcome::unknown;
        co_await exchange(stream, url, request, response);
    };
    asio::co_spawn(context, call(), [](const std::exception_ptr& thrown) {
        if (thrown) std::rethrow_exception(thrown);
    });
    try {
        context.run();
    } catch (const boost::system::system_error& error) {
        throw failure(callee.url, stream, error.code(), outcome);
    }
    return response;
}

}  // namespace poolshift::http
