// A register slice: its data, its valid and its ready all come straight from registers.
module ay_skid #(
    parameter int WIDTH = 8
) (
    input logic clk, rst,
    input logic [WIDTH-1:0] idat,
    input logic ivld,
    output logic irdy,
    output logic [WIDTH-1:0] odat,
    output logic ovld,
    input logic ordy
);
  logic [WIDTH-1:0] held;
  logic holds;  // the opposite of irdy, so that the two share the load of a wide word
  wire advance = ordy || !ovld;
  wire offered = ivld || holds;
  always_ff @(posedge clk) begin
    if (irdy) held <= idat;
    if (advance) odat <= holds ? held : idat;
    irdy <= rst || advance || !offered;
    holds <= !rst && !advance && offered;
    ovld <= !rst && (offered || !advance);
  end
endmodule
