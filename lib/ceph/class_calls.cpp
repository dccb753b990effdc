#include "lib/ceph/class_calls.hpp"

namespace poolshift::ceph {

std::string_view Decoder::bytes(std::size_t count) {
    if (count > rest_.size()) fail(-EBADMSG, "read RBD's records");
    const auto taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
}

Decoder Decoder::structure() {
    bytes(2);
    return Decoder(bytes(number<std::uint32_t>()));
}

ClassReads::~ClassReads() {
    for (const auto& reply : replies_) rados_buffer_free(reply.data);
}

const ClassReads::Reply& ClassReads::add(const char* method, const std::string& arguments) {
    auto& reply = replies_.emplace_back();
    rados_read_op_exec(operation_.get(), "rbd", method, arguments.data(), arguments.size(),
                       &reply.data, &reply.length, nullptr);
    return reply;
}

const ClassReads::Reply& ClassReads::add_optional(const char* method) {
    const auto& reply = add(method);
    rados_read_op_set_flags(operation_.get(), LIBRADOS_OP_FLAG_FAILOK);
    return reply;
}

int ClassReads::run(const Pool& pool, const std::string& object) {
    return rados_read_op_operate(operation_.get(), pool.get(), object.c_str(), 0);
}

int write_record(const Pool& pool, const std::string& object,
                 const std::function<void(rados_write_op_t)>& prepare) {
    const Handle<rados_write_op_t, rados_release_write_op> operation(rados_create_write_op());
    prepare(operation.get());
    return rados_write_op_operate(operation.get(), pool.get(), object.c_str(), nullptr,
                                  despite_full);
}

void set_key(rados_write_op_t operation, std::string_view key, std::string_view value) {
    const char* key_text = key.data();
    const char* value_text = value.data();
    const std::size_t key_length = key.size();
    const std::size_t value_length = value.size();
    rados_write_op_omap_set2(operation, &key_text, &value_text, &key_length, &value_length, 1);
}

void remove_key(rados_write_op_t operation, std::string_view key) {
    const char* text = key.data();
    const std::size_t length = key.size();
    rados_write_op_omap_rm_keys2(operation, &text, &length, 1);
}

int call_class(const Pool& pool, const std::string& object, const char* method,
               const std::string& arguments) {
    return write_record(pool, object, [&](rados_write_op_t operation) {
        rados_write_op_exec(operation, "rbd", method, arguments.data(), arguments.size(), nullptr);
    });
}

}  // namespace poolshift::ceph
