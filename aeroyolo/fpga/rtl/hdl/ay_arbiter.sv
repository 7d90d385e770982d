// Grants its clients' requests in turn, and offers each to one of AXI's address channels.
module ay_arbiter #(
    parameter int CLIENTS = 2,
    parameter int WIDTH = 8,
    localparam int BITS = CLIENTS > 1 ? $clog2(CLIENTS) : 1
) (
    input logic clk, rst, allowed,
    input logic [CLIENTS-1:0] wanted,
    input logic [CLIENTS*WIDTH-1:0] requests,
    output logic [CLIENTS-1:0] granted,
    output logic begins,  // `odat` is new, and is that of `client`
    output logic [BITS-1:0] client,
    output logic [WIDTH-1:0] odat,
    output logic ovld,
    input logic ordy
);
  logic [BITS-1:0] turn;
  logic [WIDTH-1:0] request;
  logic granting;
  wire looks = allowed && !granting && !ovld;
  ay_counter #(CLIENTS) turns (.clk, .rst, .step(looks), .value(turn), .last());
  ay_select #(WIDTH, CLIENTS) select (.clk, .next_choice(turn), .words(requests), .word(request));

  always_ff @(posedge clk) begin
    if (looks) client <= turn;
    if (granting) odat <= request;
    granting <= !rst && looks && wanted[turn];
    for (int i = 0; i < CLIENTS; i++) granted[i] <= !rst && looks && wanted[i] && turn == BITS'(i);
    begins <= !rst && granting;
    ovld <= !rst && (granting || (ovld && !ordy));
  end
endmodule
