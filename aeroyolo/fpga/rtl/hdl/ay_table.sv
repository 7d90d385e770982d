// Any pointwise activation: each lane's index picks an entry.
module ay_table #(
    parameter int LANES = 1,
    parameter int INDEX_BITS = 8,
    parameter int BITS = 8,
    parameter bit [2**INDEX_BITS-1:0][BITS-1:0] ENTRIES = 0
) (
    input logic clk, rst,
    input logic [LANES-1:0][INDEX_BITS-1:0] idat,
    input logic ivld,
    output logic irdy,
    output logic [LANES-1:0][BITS-1:0] odat,
    output logic ovld,
    input logic ordy
);
  localparam int SIZE = 2 ** INDEX_BITS;
  (* rom_style = "distributed" *) logic [BITS-1:0] entries[SIZE];
  initial for (int i = 0; i < SIZE; i++) entries[i] = ENTRIES[i];
  assign irdy = ordy || !ovld;

  always_ff @(posedge clk) begin
    if (irdy) for (int i = 0; i < LANES; i++) odat[i] <= entries[idat[i]];
    ovld <= !rst && (ivld || !irdy);
  end
endmodule
