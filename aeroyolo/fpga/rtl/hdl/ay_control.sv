// The AXI4-Lite registers. Their offsets are parameters, so that the host's table is the only one.
module ay_control #(
    parameter int PORTS = 2,
    parameter int HEADS = 1,
    parameter bit [11:0] RUN = 0, SIGNATURE = 0, SLOTS = 0, SUBMITTED = 0, FINISHED = 0,
    parameter bit [11:0] BUS_ERROR = 0, WEIGHT_SUM = 0, ADDRESSES = 0, WEIGHTS = 0
) (
    input logic clk, bus_reset,
    input logic [31:0] signature,
    input logic awvalid, wvalid, bready, arvalid, rready,
    output logic awready, wready, bvalid, arready, rvalid,
    input logic [11:0] awaddr, araddr,
    input logic [31:0] wdata,
    output logic [31:0] rdata,
    output logic [1:0] bresp, rresp,
    output logic rst,  // of everything else
    output logic [PORTS-1:0][63:0] bases,
    output logic [7:0] slots,
    output logic frame_waits,
    input logic frame_asked,
    input logic [HEADS-1:0] head_stored,
    input logic refused,
    output logic [33:0] load_first,
    input logic [33:0] load_last
);
  logic run, bus_error;
  logic [31:0] submitted, finished, weight_sum;
  logic [8:0] asked;
  logic [HEADS-1:0][7:0] ahead;  // each head's frames that are stored and not yet finished
  logic [HEADS-1:0] is_ahead;
  logic [2*PORTS-1:0][31:0] halves;
  // Registers on the way let the reset spread over a large chip. Weights are delayed as long, and
  // their chain, which has no reset, starts empty.
  localparam int SPREAD = 4;
  (* max_fanout = 64, shreg_extract = "no" *) logic [SPREAD-1:0] resets = '1;
  logic [SPREAD-1:0][33:0] loading = 0;
  assign rst = resets[SPREAD-1];
  assign load_first = loading[SPREAD-1];
  assign bases = halves;
  assign frame_waits = !rst && asked != submitted[8:0];

  // A write a cycle, for the weights' sake. Each is of a whole word, as AXI4-Lite permits.
  logic [11:0] offset;
  logic [31:0] word;
  logic [3:0] unanswered;
  logic has_offset, has_word;
  wire write = has_offset && has_word && !unanswered[3];
  fifo #(.DEPTH(5), .DATA_WIDTH(12)) offsets (
      .clk, .rst(bus_reset), .idat(awaddr), .ivld(awvalid), .irdy(awready),
      .odat(offset), .ovld(has_offset), .ordy(write), .count(), .maxcount());
  fifo #(.DEPTH(5), .DATA_WIDTH(32)) words (
      .clk, .rst(bus_reset), .idat(wdata), .ivld(wvalid), .irdy(wready),
      .odat(word), .ovld(has_word), .ordy(write), .count(), .maxcount());
  assign bvalid = unanswered != 0;
  assign arready = !rvalid;
  assign {bresp, rresp} = 0;

  always_ff @(posedge clk) begin
    if (bus_reset) {unanswered, rvalid} <= 0;
    else begin
      unanswered <= unanswered + write - (bvalid && bready);
      rvalid <= rvalid ? !rready : arvalid;
    end
    if (arready)
      case (araddr)
        RUN: rdata <= 32'(run);
        SIGNATURE: rdata <= signature;
        SLOTS: rdata <= 32'(slots);
        SUBMITTED: rdata <= submitted;
        FINISHED: rdata <= finished;
        BUS_ERROR: rdata <= 32'(bus_error);
        WEIGHT_SUM: rdata <= weight_sum;
        default: rdata <= 0;
      endcase
  end

  always_comb for (int i = 0; i < HEADS; i++) is_ahead[i] = ahead[i] != 0;

  always_ff @(posedge clk) begin
    if (bus_reset) run <= 0;
    else if (write && offset == RUN) run <= word[0];
    resets <= {resets[SPREAD-2:0], !run};
    if (write && offset == SLOTS) slots <= word[7:0];
    for (int i = 0; i < 2 * PORTS; i++) if (write && offset == ADDRESSES + 4 * i) halves[i] <= word;

    loading <= {loading[SPREAD-2:0], !bus_reset && write && offset >= WEIGHTS && !run, 1'b0, word};
    if (run || bus_reset) weight_sum <= 0;
    else if (&load_last[33:32]) weight_sum <= weight_sum + load_last[31:0];

    if (!run) {submitted, finished, asked, ahead, bus_error} <= 0;
    else begin
      if (write && offset == SUBMITTED) submitted <= word;
      asked <= asked + frame_asked;
      finished <= finished + &is_ahead;
      for (int i = 0; i < HEADS; i++) ahead[i] <= ahead[i] + head_stored[i] - &is_ahead;
      bus_error <= bus_error || refused;
    end
  end
endmodule
