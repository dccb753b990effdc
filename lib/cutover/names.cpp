#include "poolshift/cutover/names.hpp"

namespace poolshift {
namespace {

/// A needed image is restored from the trash. Any other image stays there, and needs no name.
enum class Needed { yes, no };

/// The image is called `usual` or `wanted`, unless someone else has renamed it.
void give_name(ImageWriter& storage, const ImageRef& image, std::string usual,
               const std::string& wanted, Needed needed, Leave leave = Leave::nothing) {
    const auto info = storage.inspect(image);
    if (needed == Needed::no && (!info || info->trashed)) return;
    if (info && info->trashed) {
        storage.restore(image, usual);
    } else if (info && info->name != usual && info->name != wanted) {
        if (needed == Needed::yes || storage.find({image.pool, usual}) == image) {
            // Nobody would see that a rename from that name was cut short, unless `usual` is the
            // other name that it left.
            storage.rename(image, info->name, usual, Leave::nothing);
        } else {
            usual = info->name;
            leave = Leave::nothing;
        }
    }
    storage.rename(image, usual, wanted, leave);
}

}  // namespace

Source Source::of(const CutoverRequest& request) {
    return {request.source, request.relocation.from.name, MoveNames(request.move)};
}

std::string Source::fenced_name(ImageReader& storage) const {
    return storage.find({image.pool, names.fenced()}) == image ? names.fenced()
                                                               : names.retired(name);
}

Naming Source::naming(ImageReader& storage) const {
    const auto naming =
        naming_of(storage, image, name, std::vector{names.fenced(), names.retired(name)});
    const bool displaced = naming == Naming::neither && storage.has_tombstone({image.pool, name}) &&
                           storage.inspect(image);
    return displaced ? Naming::torn : naming;
}

void Source::unfence(ImageWriter& storage) const {
    // A renamed source goes by way of the name that another fence would look for.
    const bool by_fence = storage.has_tombstone({image.pool, name}) &&
                          storage.find({image.pool, names.retired(name)}) != image;
    give_name(storage, image, by_fence ? names.fenced() : fenced_name(storage), name, Needed::yes);
}

std::string Source::name_for_trash(ImageWriter& storage) const {
    give_name(storage, image, names.fenced(), names.retired(name), Needed::no);
    return names.retired(name);
}

void fence(ImageWriter& storage, const CutoverRequest& request) {
    const auto [image, name, names] = Source::of(request);
    if (request.terms.tombstone) {
        give_name(storage, image, name, names.fenced(), Needed::no, Leave::tombstone);
    } else {
        give_name(storage, image, name, names.retired(name), Needed::no);
    }
}

void publish(ImageWriter& storage, const CutoverRequest& request) {
    give_name(storage, request.destination, MoveNames(request.move).staging(),
              request.relocation.to.image.name, Needed::yes);
}

void unpublish(ImageWriter& storage, const CutoverRequest& request) {
    const bool is_volumes_name = request.terms.tombstone && request.relocation.in_place();
    give_name(storage, request.destination, request.relocation.to.image.name,
              MoveNames(request.move).staging(), Needed::no,
              is_volumes_name ? Leave::tombstone : Leave::nothing);
}

void withdraw(ImageWriter& storage, const CutoverRequest& request) {
    if (!request.reopens()) return unpublish(storage, request);
    // A source that its owner has renamed is left alone.
    if (Source::of(request).naming(storage) != Naming::neither) fence(storage, request);
}

std::pair<ImageSpec, std::optional<ImageRef>> find_overlay(ImageReader& storage,
                                                           const ImageSpec& overlay) {
    const ImageSpec spent{overlay.pool, MoveNames::spent(overlay.name)};
    if (auto image = storage.find(spent)) return {spent, std::move(image)};
    return {overlay, storage.find(overlay)};
}

}  // namespace poolshift
