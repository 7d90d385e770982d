// A memory with a port to write and one to read. A word that is read passes STAGES registers.
// With a FIRST_BANK of a power of two it is two arrays, which no synthesiser rounds up together.
module ay_ram #(
    parameter int WIDTH = 8,
    parameter int ROWS = 2,
    parameter int FIRST_BANK = ROWS,
    parameter STYLE = "distributed",
    parameter int STAGES = 1,  // at least 2 with two banks
    localparam int BITS = ROWS > 1 ? $clog2(ROWS) : 1
) (
    input logic clk, write,
    input logic [STAGES-1:0] advance,  // each register's enable
    input logic [BITS-1:0] write_at, read_at,
    input logic [WIDTH-1:0] idat,
    output logic [WIDTH-1:0] odat
);
  localparam int BANKS = FIRST_BANK < ROWS ? 2 : 1;
  logic [WIDTH-1:0] fetched[BANKS], stages[STAGES];
  logic from_second;
  always_ff @(posedge clk) if (advance[0]) from_second <= read_at[BITS-1];

  for (genvar i = 0; i < BANKS; i++) begin : banks
    localparam int OWN = i == 0 ? FIRST_BANK : ROWS - FIRST_BANK;
    localparam int OWN_BITS = OWN > 1 ? $clog2(OWN) : 1;
    logic [WIDTH-1:0] word;
    wire writes = write && (BANKS == 1 || write_at[BITS-1] == 1'(i));
    if (OWN == 1) begin : single
      logic [WIDTH-1:0] row;
      always_ff @(posedge clk) begin
        if (writes) row <= idat;
        if (advance[0]) word <= row;
      end
    end else begin : several
      (* ram_style = STYLE *) logic [WIDTH-1:0] rows[OWN];
      always_ff @(posedge clk) begin
        if (writes) rows[write_at[OWN_BITS-1:0]] <= idat;
        if (advance[0]) word <= rows[read_at[OWN_BITS-1:0]];
      end
    end
    assign fetched[i] = word;
  end

  assign stages[0] = from_second ? fetched[BANKS-1] : fetched[0];
  for (genvar i = 1; i < STAGES; i++) begin : further
    (* shreg_extract = "no" *) logic [WIDTH-1:0] word;
    always_ff @(posedge clk) if (advance[i]) word <= stages[i-1];
    assign stages[i] = word;
  end
  assign odat = stages[STAGES-1];
endmodule
