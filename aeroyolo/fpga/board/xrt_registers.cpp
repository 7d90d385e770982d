// xrt::ip behind a C interface. Each function returns null, or what went wrong.
#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>

#if __has_include(<xrt/experimental/xrt_ip.h>)
#include <xrt/experimental/xrt_ip.h>
#else
#include <experimental/xrt_ip.h>
#endif

namespace {

struct Kernel {
    xrt::device device;
    xrt::ip ip;

    // Loading the xclbin that the card already has only tells this handle what is in it.
    Kernel(unsigned index, const std::string& xclbin, const std::string& name)
        : device(index), ip(device, device.load_xclbin(xclbin), name) {}
};

template <typename Action>
const char* attempt(Action action) {
    static thread_local std::string message;
    try {
        action();
        return nullptr;
    } catch (const std::exception& error) {
        message = error.what();
        return message.c_str();
    }
}

}  // namespace

extern "C" {

const char* kernel_open(void** kernel, unsigned index, const char* xclbin, const char* name) {
    return attempt([&] { *kernel = new Kernel(index, xclbin, name); });
}

const char* kernel_write(void* kernel, uint32_t offset, const uint32_t* words, size_t count) {
    return attempt([&] {
        for (size_t i = 0; i < count; ++i)
            static_cast<Kernel*>(kernel)->ip.write_register(offset + 4 * i, words[i]);
    });
}

const char* kernel_read(void* kernel, uint32_t offset, uint32_t* word) {
    return attempt([&] { *word = static_cast<Kernel*>(kernel)->ip.read_register(offset); });
}

const char* kernel_close(void* kernel) {
    return attempt([&] { delete static_cast<Kernel*>(kernel); });
}
}
