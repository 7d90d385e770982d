// A memory that streams its words. With a FILE the bitstream fills it, and without, the host does.
module ay_weights #(
    parameter int WIDTH = 8,
    parameter int ROWS = 2,
    parameter int PACK = 1,
    parameter STYLE = "auto",
    parameter FILE = ""
) (
    input logic clk, rst,
    input logic [33:0] load_in,
    output logic [33:0] load_out,
    output logic [WIDTH-1:0] odat,
    output logic ovld,
    input logic ordy
);
  logic [(ROWS > 1 ? $clog2(ROWS) : 1)-1:0] read_at, write_at;
  logic [PACK*WIDTH-1:0] fetched, row;
  logic fetch, write;
  ay_row_reader #(WIDTH, ROWS, PACK) reader (.address(read_at), .*);

  if (FILE != "") begin : fixed
    (* rom_style = STYLE *) logic [PACK*WIDTH-1:0] rows[ROWS];
    initial $readmemh(FILE, rows);
    always_ff @(posedge clk) if (fetch) fetched <= rows[read_at];
    assign load_out = load_in;
  end else begin : loaded
    (* ram_style = STYLE *) logic [PACK*WIDTH-1:0] rows[ROWS];
    ay_row_loader #(PACK * WIDTH, ROWS) loader (.address(write_at), .*);
    always_ff @(posedge clk) begin
      if (write) rows[write_at] <= row;
      if (fetch) fetched <= rows[read_at];
    end
  end
endmodule
