#include <curl/curl.h>
#include <fmt/core.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <array>

#include <system_error>
#include "poolshift/http/http.hpp"
#include "poolshift/http/tls.hpp"
#include "poolshift/support/handle.hpp"

namespace poolshift::http {
namespace {

/// Each kept connection holds three file descriptors.
constexpr std::size_t max_kept = 64;

bool is_repeatable(const Request& request) { return request.repeatable || request.method == "GET"; }

/// Owns a libcurl handle, which keeps its connection from one request to the next.
class Transfer {
public:
    Transfer() {
        if (!curl_) throw std::bad_alloc();
        set(CURLOPT_NOSIGNAL, 1L);
        set(CURLOPT_PROTOCOLS_STR, "http,https");
        set(CURLOPT_ERRORBUFFER, error_.data());
        set(CURLOPT_WRITEFUNCTION, take_body);
    }

    CURL* get() const { return curl_.get(); }

    template <class Value>
    void set(CURLoption option, Value value) {
        if (const auto result = curl_easy_setopt(get(), option, value); result != CURLE_OK)
            throw Error(code::internal, std::string("libcurl: ") + curl_easy_strerror(result));
    }

    CURLcode perform(const Request& request, Millis timeout, Response& response) {
        const Handle<curl_slist*, curl_slist_free_all> headers(
            curl_slist_append(nullptr, "Content-Type: application/json"));
        // libcurl would otherwise wait for a "100 Continue" before it sends a large body.
        curl_slist_append(headers.get(), "Expect:");
        if (!is_repeatable(request)) curl_slist_append(headers.get(), "Connection: close");
        for (const auto& [name, value] : request.headers)
            curl_slist_append(headers.get(), (name + ": " + value).c_str());
        set(CURLOPT_HTTPHEADER, headers.get());
        set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
        set(CURLOPT_POSTFIELDS, request.body.data());
        set(CURLOPT_POSTFIELDSIZE_LARGE, curl_off_t(request.body.size()));
        set(CURLOPT_TIMEOUT_MS, std::max(long{timeout.count()}, 1L));
        set(CURLOPT_WRITEDATA, &response.body);
        const auto result = curl_easy_perform(get());
        long status = 0;
        curl_easy_getinfo(get(), CURLINFO_RESPONSE_CODE, &status);
        response.status = unsigned(status);
        return result;
    }

    /// Returns libcurl's message for the last failure, which can name the host.
    std::string_view error() const { return error_.data(); }

private:
    static std::size_t take_body(char* data, std::size_t /*one*/, std::size_t length, void* into) {
        auto& body = *static_cast<std::string*>(into);
        if (body.size() + length > max_response_bytes) return 0;
        body.append(data, length);
        return length;
    }

    std::array<char, CURL_ERROR_SIZE> error_{};
    Handle<CURL*, curl_easy_cleanup> curl_{curl_easy_init()};
};

}  // namespace

/// Holds a connection to one member, which is made when it is first used.
class Client::Channel {
public:
    Channel(std::string url, trust::Identity identity)
        : url_(std::move(url)), identity_(std::move(identity)) {
        transfer_.set(CURLOPT_URL, url_.c_str());
        transfer_.set(CURLOPT_PROXY, "");
        transfer_.set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
        transfer_.set(CURLOPT_SSLVERSION, long{CURL_SSLVERSION_TLSv1_3});
        transfer_.set(CURLOPT_SSL_OPTIONS, long{CURLSSLOPT_NO_PARTIALCHAIN});
        transfer_.set(CURLOPT_SSL_SESSIONID_CACHE, 0L);
        // Only the fleet's authority is trusted, and `admit` checks the role instead of a host
        // name.
        transfer_.set(CURLOPT_CAINFO, static_cast<const char*>(nullptr));
        transfer_.set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
        transfer_.set(CURLOPT_SSL_VERIFYHOST, 0L);
        transfer_.set(CURLOPT_PREREQFUNCTION, admit);
        transfer_.set(CURLOPT_PREREQDATA, this);
        set_pem(CURLOPT_CAINFO_BLOB, identity_.authority);
        set_pem(CURLOPT_SSLCERT_BLOB, identity_.certificate);
        set_pem(CURLOPT_SSLKEY_BLOB, identity_.key);
    }

    const std::string& url() const { return url_; }

    /// A renewed certificate needs a new connection.
    bool serves(const trust::Identity& identity) const {
        return real_clock().now() < open_until_ && identity == identity_;
    }

    Response send(const Callee& callee, const Request& request, Millis timeout) {
        callee_ = &callee;
        peer_.reset();
        transfer_.set(CURLOPT_REQUEST_TARGET, request.target.c_str());
        Response response;
        const auto result = transfer_.perform(request, timeout, response);
        if (refusal_) std::rethrow_exception(refusal_);
        if (result != CURLE_OK) throw failure(result);
        open_until_ =
            can_idle_before(peer_.value().expires) ? real_clock().now() + transfer_time : Time();
        return response;
    }

private:
    void set_pem(CURLoption option, std::string& text) {
        curl_blob blob{text.data(), text.size(), CURL_BLOB_NOCOPY};
        transfer_.set(option, &blob);
    }

    /// libcurl calls this after the handshake, and before it sends any of the request.
    static int admit(void* self, char* /*ip*/, char* /*own_ip*/, int /*port*/, int /*own_port*/) {
        auto& channel = *static_cast<Channel*>(self);
        try {
            curl_tlssessioninfo* session = nullptr;
            curl_easy_getinfo(channel.transfer_.get(), CURLINFO_TLS_SSL_PTR, &session);
            if (session == nullptr || session->backend != CURLSSLBACKEND_OPENSSL ||
                session->internals == nullptr)
                throw Error(code::internal, channel.url_ + " is not reached through OpenSSL");
            const auto peer =
                trust::describe(*SSL_get0_peer_certificate(static_cast<SSL*>(session->internals)));
            channel.callee_->check(peer);
            channel.peer_ = peer;
            return CURL_PREREQFUNC_OK;
        } catch (...) {
            channel.refusal_ = std::current_exception();
            return CURL_PREREQFUNC_ABORT;
        }
    }

    Error failure(CURLcode result) const {
        const auto outcome = peer_ ? Outcome::unknown : Outcome::known;
        const auto words = transfer_.error();
        const bool distrusted = result == CURLE_PEER_FAILED_VERIFICATION;
        // In TLS 1.3 the other side refuses our certificate only after the handshake, by an alert.
        if (!distrusted && words.find(" alert ") == std::string_view::npos) {
            long number = 0;
            curl_easy_getinfo(transfer_.get(), CURLINFO_OS_ERRNO, &number);
            std::string why = curl_easy_strerror(result);
            if (result == CURLE_COULDNT_CONNECT) why = std::generic_category().message(int(number));
            if (result == CURLE_OPERATION_TIMEDOUT) why = "no answer in time";
            return {code::unreachable, fmt::format("{}: {}", url_, why), "Check that it runs.",
                    outcome};
        }
        return {code::untrusted,
                distrusted ? fmt::format("the certificate of {} is refused: {}", url_, words)
                           : fmt::format("{} refuses this certificate: {}", url_, words),
                "Check both clocks. Enrol whichever is expired or foreign with a new token and "
                "`poolshift join`.",
                outcome};
    }

    std::string url_;
    trust::Identity identity_;
    Transfer transfer_;
    const Callee* callee_ = nullptr;
    /// The peer is set once the request may have been sent.
    std::optional<Peer> peer_;
    std::exception_ptr refusal_;
    Time open_until_{};
};

Client::Client(Tls& tls) : tls_(tls) {}
Client::~Client() = default;

std::unique_ptr<Client::Channel> Client::take(const std::string& url) {
    const auto identity = tls_.identity();
    const std::scoped_lock lock(mutex_);
    std::erase_if(kept_, [&](const auto& channel) { return !channel->serves(identity); });
    const auto found = std::ranges::find(kept_, url, &Channel::url);
    if (found == kept_.end()) return nullptr;
    auto channel = std::move(*found);
    kept_.erase(found);
    return channel;
}

void Client::keep(std::unique_ptr<Channel> channel) {
    const std::scoped_lock lock(mutex_);
    if (kept_.size() < max_kept) kept_.push_back(std::move(channel));
}

Response Client::send(const Callee& callee, const Request& request, Millis timeout) {
    // If the other side has closed a kept connection, libcurl sends the request again on a new one.
    auto channel = is_repeatable(request) ? take(callee.url) : nullptr;
    if (!channel) channel = std::make_unique<Channel>(callee.url, tls_.identity());
    auto response = channel->send(callee, request, timeout);
    if (is_repeatable(request)) keep(std::move(channel));
    return response;
}

unsigned post_to_web(const Request& request, Millis timeout) {
    Transfer transfer;
    transfer.set(CURLOPT_URL, request.target.c_str());
    Response response;
    if (const auto result = transfer.perform(request, timeout, response); result != CURLE_OK)
        throw Error(code::unreachable, curl_easy_strerror(result), "", Outcome::unknown);
    return response.status;
}

}  // namespace poolshift::http
