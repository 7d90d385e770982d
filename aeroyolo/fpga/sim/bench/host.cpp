// The host's side of the test bench. It obeys commands on standard input: a line "NAME A B", then
// any data. Each reply ends with a line "done VALUE", then any data.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "Vbench.h"
#include "Vbench__Dpi.h"
#include "verilated.h"

static std::map<uint64_t, std::vector<uint8_t>> buffers;  // by address
static std::mt19937 generator;
static Vbench* bench;
static std::deque<uint32_t> video;  // each {tuser, tlast, tdata}, yet to be sent
constexpr int PATIENCE = 100000;  // cycles, for the control port to answer

static uint8_t* find(uint64_t address, uint64_t size) {
  auto next = buffers.upper_bound(address);
  if (next == buffers.begin()) return nullptr;
  auto& buffer = *--next;
  uint64_t offset = address - buffer.first;
  return offset + size <= buffer.second.size() ? buffer.second.data() + offset : nullptr;
}

svBit load_beat(long long address, svBitVecVal* data) {
  uint8_t* place = find(address, 16);
  if (place) memcpy(data, place, 16);
  return place != nullptr;
}

svBit store_beat(long long address, const svBitVecVal* data) {
  uint8_t* place = find(address, 16);
  if (place) memcpy(place, data, 16);
  return place != nullptr;
}

static void fail(const char* why) {
  printf("%s\n", why);
  exit(1);
}

static bool go() { return generator() % 100 >= bench->stall_percent; }

// The kernel's outputs come from registers, so they hold until the next rising edge.
static void tick() {
  if (!bench->tvalid && !video.empty() && go()) {
    uint32_t word = video.front();
    video.pop_front();
    bench->tvalid = 1, bench->tdata = word & 0xffffff, bench->tlast = word >> 24 & 1, bench->tuser = word >> 25;
  }
  bool pixel_taken = bench->tready;
  bench->clk = 0;
  bench->eval();
  bench->clk = 1;
  bench->eval();
  if (pixel_taken) bench->tvalid = 0;
  if (Verilated::gotFinish()) fail("The RTL ended the simulation.");
}

static void write_words(uint64_t offset, const std::vector<uint32_t>& words) {
  size_t addressed = 0, sent = 0, answered = 0;
  for (int waited = 0; answered < words.size(); waited++) {
    if (!bench->awvalid && addressed < words.size() && go())
      bench->awvalid = 1, bench->awaddr = offset + 4 * addressed++;
    if (!bench->wvalid && sent < words.size() && go())
      bench->wvalid = 1, bench->wdata = words[sent++];
    bench->bready = go();
    bool address_taken = bench->awready, word_taken = bench->wready;
    if (bench->bvalid && bench->bready) answered++, waited = 0;
    tick();
    if (address_taken) bench->awvalid = 0;
    if (word_taken) bench->wvalid = 0;
    if (waited > PATIENCE) fail("The control port did not answer a write.");
  }
}

static uint32_t read_word(uint64_t offset) {
  bench->arvalid = 1, bench->araddr = offset;
  for (int waited = 0; waited < PATIENCE; waited++) {
    bench->rready = go();
    bool taken = bench->arready, answered = bench->rvalid && bench->rready;
    uint32_t word = bench->rdata;
    tick();
    if (taken) bench->arvalid = 0;
    if (answered) return word;
  }
  fail("The control port did not answer a read.");
  return 0;
}

static void receive(void* place, size_t size) {
  if (!place || fread(place, 1, size, stdin) != size) fail("A command's data had no place.");
}

// Arguments: the memory's latency, the percentage of stalls, and the seed.
int main(int, char** arguments) {
  int seed = atoi(arguments[3]) + 1;
  generator.seed(seed);
  Verilated::randReset(2);  // nothing may rely on a register that is not reset
  Verilated::randSeed(seed);
  Verilated::assertOn(false);
  bench = new Vbench;
  bench->latency = atoi(arguments[1]), bench->stall_percent = atoi(arguments[2]);
  bench->awvalid = bench->wvalid = bench->arvalid = bench->tvalid = bench->report = 0;
  bench->wstrb = 15, bench->rst = 1;
  for (int cycle = 0; cycle < 64; cycle++) tick();
  bench->rst = 0;
  Verilated::assertOn(true);

  char line[128], word[32];
  unsigned long long a, b;
  while (fgets(line, sizeof line, stdin) && sscanf(line, "%31s %llu %llu", word, &a, &b) == 3) {
    std::string command = word;
    uint64_t value = 0;
    if (command == "allocate") {
      buffers[a].resize(b);
      for (auto& byte : buffers[a]) byte = generator();
    } else if (command == "put") {
      receive(find(a, b), b);
    } else if (command == "write") {
      std::vector<uint32_t> words(b / 4);
      receive(words.data(), b);
      write_words(a, words);
    } else if (command == "video") {
      std::vector<uint32_t> words(b / 4);
      receive(words.data(), b);
      video.insert(video.end(), words.begin(), words.end());
    } else if (command == "interrupt") {
      value = bench->interrupted;
    } else if (command == "read") {
      value = read_word(a);
    } else if (command == "run") {
      while (a--) tick();
      value = bench->idle_cycles;
    } else if (command == "report") {
      bench->report = 1;
      tick();
      bench->report = 0;
    }
    printf("done %llu\n", (unsigned long long)value);
    if (command == "get") fwrite(find(a, b), 1, b, stdout);
    fflush(stdout);
  }
}
