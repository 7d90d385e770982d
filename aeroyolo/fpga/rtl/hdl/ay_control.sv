// The AXI4-Lite registers. Their offsets are parameters, so that the host's table is the only one.
module ay_control #(
    parameter int PORTS = 2,
    parameter int HEADS = 1,
    parameter bit [11:0] RUN = 0, SIGNATURE = 0, SLOTS = 0, SUBMITTED = 0, FINISHED = 0,
    parameter bit [11:0] BUS_ERROR = 0, WEIGHT_SUM = 0, INTERRUPTS = 0, COLLECTED = 0,
    parameter bit [11:0] MENDED = 0, DROPPED = 0, ADDRESSES = 0, WEIGHTS = 0
) (
    input logic clk, bus_reset_n,
    input logic [31:0] signature,
    input logic awvalid, wvalid, bready, arvalid, rready,
    output logic awready, wready, bvalid, arready, rvalid,
    input logic [11:0] awaddr, araddr,
    input logic [31:0] wdata,
    output logic [31:0] rdata,
    output logic [1:0] bresp, rresp,
    output logic rst,  // of everything else, which gets it through `ay_resets`
    output logic interrupt,
    output logic [PORTS-1:0][63:0] bases,
    output logic [7:0] slots,
    output logic frame_waits,
    input logic frame_asked, frame_mended, frame_dropped,
    input logic [HEADS-1:0] head_stored,
    input logic refused,
    output logic [33:0] load_first,
    input logic [33:0] load_last
);
  logic run, bus_error, interrupts, finishes;
  logic [31:0] submitted, finished, weight_sum;
  logic [15:0] mended, dropped;
  logic [8:0] collected;
  logic [8:0] asked;
  logic [HEADS-1:0] is_ahead;  // the head has frames that are stored and not yet finished
  logic [2*PORTS-1:0][31:0] halves;
  logic stopped;
  wire bus_reset = !bus_reset_n;
  ay_copy #(1, 1) of_counts (.clk, .now(!run || bus_reset), .later(stopped));
  ay_copy #(1, 1) of_network (.clk, .now(!run || bus_reset), .later(rst));
  assign bases = halves;

  // A write a cycle, for the weights' sake. Each is of a whole word, as AXI4-Lite permits.
  logic [11:0] offset, asked_for;
  logic [31:0] word;
  logic has_offset, has_word, may_answer, reading;
  wire write = has_offset && has_word && may_answer;
  ay_skid #(12) offsets (
      .clk, .rst(bus_reset), .idat(awaddr), .ivld(awvalid), .irdy(awready), .odat(offset), .ovld(has_offset), .ordy(write));
  ay_skid #(32) words (
      .clk, .rst(bus_reset), .idat(wdata), .ivld(wvalid), .irdy(wready), .odat(word), .ovld(has_word), .ordy(write));
  ay_level #(8) answers (
      .clk, .rst(bus_reset), .up(write), .down(bvalid && bready), .has_room(may_answer), .has_any(bvalid));
  // Weights follow the reset to each memory. Their chain has no reset, and starts empty.
  ay_delay #(34, 4) loading (
      .clk, .now({!bus_reset && write && offset >= WEIGHTS && !run, 1'b0, word}), .later(load_first));
  assign {bresp, rresp} = 0;

  always_ff @(posedge clk) begin
    if (bus_reset) {arready, reading, rvalid} <= 3'b100;
    else begin
      arready <= arready ? !arvalid : rvalid && rready;
      reading <= arready && arvalid;
      rvalid <= reading || (rvalid && !rready);
    end
    asked_for <= araddr;
    if (reading)
      case (asked_for)
        RUN: rdata <= 32'(run);
        SIGNATURE: rdata <= signature;
        SLOTS: rdata <= 32'(slots);
        SUBMITTED: rdata <= submitted;
        FINISHED: rdata <= finished;
        BUS_ERROR: rdata <= 32'(bus_error);
        WEIGHT_SUM: rdata <= weight_sum;
        INTERRUPTS: rdata <= 32'(interrupts);
        MENDED: rdata <= 32'(mended);
        DROPPED: rdata <= 32'(dropped);
        default: rdata <= 0;
      endcase
  end

  for (genvar i = 0; i < HEADS; i++) begin : heads
    ay_level #(255) ahead (.clk, .rst(stopped), .up(head_stored[i]), .down(finishes), .has_room(), .has_any(is_ahead[i]));
  end

  always_ff @(posedge clk) begin
    if (bus_reset) {run, interrupts} <= 0;
    else if (write && offset == RUN) run <= word[0];
    else if (write && offset == INTERRUPTS) interrupts <= word[0];
    if (write && offset == SLOTS) slots <= word[7:0];
    for (int i = 0; i < 2 * PORTS; i++) if (write && offset == ADDRESSES + 4 * i) halves[i] <= word;

    if (run || bus_reset) weight_sum <= 0;
    else if (&load_last[33:32]) weight_sum <= weight_sum + load_last[31:0];

    if (!run) {submitted, collected} <= 0;
    else if (write && offset == SUBMITTED) submitted <= word;
    else if (write && offset == COLLECTED) collected <= word[8:0];

    if (stopped) {finished, finishes, asked, mended, dropped, bus_error, frame_waits, interrupt} <= 0;
    else begin
      asked <= asked + frame_asked;
      frame_waits <= asked != submitted[8:0];
      finishes <= &is_ahead && !finishes;
      finished <= finished + finishes;
      {mended, dropped} <= {mended + 16'(frame_mended), dropped + 16'(frame_dropped)};
      bus_error <= bus_error || refused;
      interrupt <= interrupts && run && finished[8:0] != collected;
    end
  end
endmodule
