// Clocks a bench for a number of cycles, with a flat memory behind the memory models.
#include <cstring>

#include "Vbench.h"
#include "Vbench__Dpi.h"

static unsigned char memory[1 << 21];

svBit load_beat(long long address, svBitVecVal* data) { return !!memcpy(data, memory + address, 16); }
svBit store_beat(long long address, const svBitVecVal* data) { return !!memcpy(memory + address, data, 16); }

int main(int, char** arguments) {
  Verilated::randReset(2);
  Verilated::randSeed(atoi(arguments[2]));
  Vbench bench;
  for (int edge = 0; edge < 2 * atoi(arguments[1]); edge++) {
    Verilated::assertOn(edge > 16);
    bench.clk = edge & 1;
    bench.eval();
  }
}
