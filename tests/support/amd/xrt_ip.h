// What is used of XRT's experimental/xrt_ip.h, with XRT's signatures. Python does the work.
#include <cstdint>
#include <stdexcept>
#include <string>

// Returns a register's value, or -1 for a refusal.
extern "C" int64_t (*fake_xrt)(const char* call, const char* text, uint32_t first, uint32_t second);

namespace xrt {

inline uint32_t ask(const char* call, const std::string& text, uint32_t first, uint32_t second) {
    int64_t answer = fake_xrt(call, text.c_str(), first, second);
    if (answer < 0) throw std::runtime_error(std::string(call) + " was refused");
    return answer;
}

struct uuid {};

class device {
    unsigned int index;

public:
    explicit device(unsigned int didx) : index(didx) {}
    uuid load_xclbin(const std::string& xclbin_fnm) {
        ask("load", xclbin_fnm, index, 0);
        return {};
    }
};

class ip {
public:
    ip(const device&, const uuid&, const std::string& name) { ask("open", name, 0, 0); }
    ~ip() { fake_xrt("close", "", 0, 0); }
    void write_register(uint32_t offset, uint32_t data) { ask("write", "", offset, data); }
    uint32_t read_register(uint32_t offset) const { return ask("read", "", offset, 0); }
};

}  // namespace xrt
