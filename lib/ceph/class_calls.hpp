#pragma once

// These calls reach RBD's class methods on the OSDs. The kernel client and every older librbd use
// the same methods, so their arguments and replies cannot change.

#include <array>
#include <bit>
#include <boost/endian/conversion.hpp>
#include <deque>

#include "lib/ceph/rados.hpp"

namespace poolshift::ceph {

/// Lets a write of a few bytes into a pool that is full or at its quota. Such a write is a step
/// toward emptying that pool.
inline constexpr int despite_full = LIBRADOS_OPERATION_FULL_FORCE;

/// Encodes a number as Ceph does, with the lowest byte first.
template <class Number>
std::string encoded(Number value) {
    const auto bytes =
        std::bit_cast<std::array<char, sizeof value>>(boost::endian::native_to_little(value));
    return {bytes.begin(), bytes.end()};
}

/// Ceph encodes a string as its length, and then its bytes.
inline std::string encoded(const std::string& text) {
    return encoded(std::uint32_t(text.size())) + text;
}

/// Reads what Ceph has encoded, from the front. Throws if the bytes run out.
class Decoder {
public:
    explicit Decoder(std::string_view bytes) : rest_(bytes) {}

    template <class Number>
    Number number() {
        std::array<char, sizeof(Number)> raw{};
        bytes(raw.size()).copy(raw.data(), raw.size());
        return boost::endian::little_to_native(std::bit_cast<Number>(raw));
    }
    std::string_view bytes(std::size_t count);
    std::string text() { return std::string(bytes(number<std::uint32_t>())); }
    /// A structure has two version bytes and a length. Later releases add fields at its end.
    Decoder structure();
    bool at_end() const { return rest_.empty(); }

private:
    std::string_view rest_;
};

/// Calls methods that only read, all in one request, which sees the object at one moment.
class ClassReads {
public:
    struct Reply {
        char* data = nullptr;
        std::size_t length = 0;

        Decoder read() const { return Decoder({data, length}); }
    };

    ClassReads() = default;
    ClassReads(const ClassReads&) = delete;
    ClassReads& operator=(const ClassReads&) = delete;
    ~ClassReads();

    /// `run` fills the reply in.
    const Reply& add(const char* method, const std::string& arguments = {});
    /// If this method fails, its reply is empty and the others still run.
    const Reply& add_optional(const char* method);
    /// Returns a negative errno if a method fails.
    int run(const Pool& pool, const std::string& object);

private:
    std::deque<Reply> replies_;
    Handle<rados_read_op_t, rados_release_read_op> operation_{rados_create_read_op()};
};

/// Makes a small write, even in a full pool. Returns a negative errno if it fails.
int write_record(const Pool& pool, const std::string& object,
                 const std::function<void(rados_write_op_t)>& prepare);
void set_key(rados_write_op_t operation, std::string_view key, std::string_view value);
void remove_key(rados_write_op_t operation, std::string_view key);
int call_class(const Pool& pool, const std::string& object, const char* method,
               const std::string& arguments);

}  // namespace poolshift::ceph
