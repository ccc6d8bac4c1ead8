/* Owners of the C handles, and calls that throw where C returns a status. */
#ifndef HAUL_CXX_OWNERS_HPP
#define HAUL_CXX_OWNERS_HPP

#include "haul/haul.h"

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace haul {
namespace detail {

struct destroy {
    void operator()(haul_builder *handle) const noexcept { haul_builder_destroy(handle); }
    void operator()(haul_cache *handle) const noexcept { haul_cache_destroy(handle); }
    void operator()(haul_device *handle) const noexcept { haul_device_destroy(handle); }
    void operator()(haul_device_list *handle) const noexcept { haul_device_list_destroy(handle); }
    void operator()(haul_diag *handle) const noexcept { haul_diag_destroy(handle); }
    void operator()(haul_event *handle) const noexcept { haul_event_destroy(handle); }
    void operator()(haul_function *handle) const noexcept { haul_function_destroy(handle); }
    void operator()(haul_jit *handle) const noexcept { haul_jit_destroy(handle); }
    void operator()(haul_kernel *handle) const noexcept { haul_kernel_destroy(handle); }
    void operator()(haul_launch *handle) const noexcept { haul_launch_destroy(handle); }
    void operator()(haul_program *handle) const noexcept { haul_program_destroy(handle); }
    void operator()(haul_remote *handle) const noexcept { haul_remote_destroy(handle); }
    void operator()(haul_stream *handle) const noexcept { haul_stream_destroy(handle); }
    void operator()(haul_tuner *handle) const noexcept { haul_tuner_destroy(handle); }
    void operator()(char *handle) const noexcept { haul_text_destroy(handle); }
};

struct free_memory {
    haul_device *device = nullptr;
    void operator()(void *pointer) const noexcept { haul_memory_free(device, pointer, nullptr); }
};

} // namespace detail

/* A unique_ptr that the C functions take as it is. A temporary does not convert, since the pointer would outlive it. */
template <class T, class Destroy = detail::destroy> class owner : public std::unique_ptr<T, Destroy> {
  public:
    using std::unique_ptr<T, Destroy>::unique_ptr;
    operator T *() const & noexcept { return this->get(); }
    operator T *() const && = delete;
};

using cache = owner<haul_cache>;
using device = owner<haul_device>;
using device_list = owner<haul_device_list>;
using diag = owner<haul_diag>;
using event = owner<haul_event>;
using function = owner<haul_function>;
using jit = owner<haul_jit>;
using kernel = owner<haul_kernel>;
using launch = owner<haul_launch>;
using memory = owner<void, detail::free_memory>;
using program = owner<haul_program>;
using remote = owner<haul_remote>;
using stream = owner<haul_stream>;
using text = owner<char>;
using tuner = owner<haul_tuner>;

/* A failure. what() is the diagnostic's text. */
class error : public std::runtime_error {
  public:
    error(haul_status failure, haul::diag cause)
        : std::runtime_error(cause.get() ? haul_diag_text(cause) : haul_status_name(failure)), status_(failure),
          diag_(cause.release(), detail::destroy()) {}
    error(haul_status failure, const std::string &message) : std::runtime_error(message), status_(failure) {}

    haul_status status() const noexcept { return status_; }
    /* It lives as long as any copy of the error. It is null for HAUL_ERROR_NOT_READY, and for a misuse of these headers. */
    const haul_diag *diag() const noexcept { return diag_.get(); }

  private:
    haul_status status_;
    std::shared_ptr<haul_diag> diag_;
};

/* Calls any C function that ends in `out_diag`, and throws if it fails. Leave that argument out. If you also leave out the
 * output before it, that is returned, in an owner if it is a handle that you must destroy. */
template <class... Params, class... Args> auto call(haul_status (*c_function)(Params...), Args &&...args) {
    using params = std::tuple<Params...>;
    static_assert(std::is_same_v<std::tuple_element_t<sizeof...(Params) - 1, params>, haul_diag **>,
                  "haul::call takes a function that ends in out_diag");
    if constexpr (sizeof...(Args) + 2 == sizeof...(Params)) {
        using out = std::tuple_element_t<sizeof...(Args), params>;
        using result = std::remove_pointer_t<out>;
        static_assert(std::is_pointer_v<out> && (std::is_pointer_v<result> || std::is_arithmetic_v<result>) &&
                          !std::is_const_v<result>,
                      "haul::call lacks an argument");
        result made{};
        haul::call(c_function, std::forward<Args>(args)..., &made);
        if constexpr (std::is_invocable_v<detail::destroy, result>) return owner<std::remove_pointer_t<result>>(made);
        else return made;
    } else {
        haul_diag *cause = nullptr;
        const haul_status status = c_function(std::forward<Args>(args)..., &cause);
        if (status != HAUL_OK) throw error(status, diag(cause));
    }
}

/* An options struct with its size set, and every other field at its default. */
template <class Options> constexpr Options options() noexcept {
    Options made{};
    made.size = sizeof made;
    return made;
}

/* Device memory. Destroy it before its device. */
inline memory allocate(haul_device *on, size_t bytes) {
    return memory(haul::call(haul_memory_allocate, on, bytes), detail::free_memory{on});
}

/* One form of a program, which lives as long as the program. */
inline std::string_view output(const haul_program *of, haul_output form) {
    const char *data = nullptr;
    const size_t size = haul::call(haul_program_output, of, form, &data);
    return {data, size};
}

} // namespace haul

#endif
