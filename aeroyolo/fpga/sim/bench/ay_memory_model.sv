// An AXI4 slave in front of the simulator's memory, with latency and random stalls on each channel.
// It ends the simulation if the master breaks the protocol. A write lands only when it is answered.
module ay_memory_model (
    input logic clk, rst,
    input int latency, stall_percent,
    input logic awvalid, wvalid, wlast, bready, arvalid, rready,
    output logic awready, wready, bvalid, arready, rvalid, rlast,
    input logic [63:0] awaddr, araddr,
    input logic [7:0] awlen, arlen,
    input logic [2:0] awsize, arsize, awprot, arprot,
    input logic [1:0] awburst, arburst,
    input logic [3:0] awcache, arcache,
    input logic [127:0] wdata,
    input logic [15:0] wstrb,
    output logic [127:0] rdata,
    output logic [1:0] bresp, rresp,
    output logic busy
);
  import "DPI-C" function bit load_beat(longint address, output bit [127:0] data);
  import "DPI-C" function bit store_beat(longint address, bit [127:0] data);

  typedef struct packed {
    longint address;
    int beats;
    longint due;
  } burst_t;
  burst_t reads[$], writes[$];
  bit [128:0] written[$];  // {last, data}
  longint now, write_dues[$];
  bit [72:0] held_ar, held_aw;  // {stalled, what was offered}
  bit [129:0] held_w;

  function automatic bit go();
    return stall_percent == 0 || $urandom % 100 >= stall_percent;
  endfunction

  function automatic burst_t burst(longint address, int beats, bit [2:0] size, bit [1:0] kind);
    if (size != 4 || kind != 1 || address[3:0] != 0 || address[11:0] + 16 * beats > 4096)
      $fatal(1, "%m: a burst is not of whole beats within 4 kB");
    return '{address, beats, now + latency};
  endfunction

  always_ff @(posedge clk)
    if (rst) {awready, wready, bvalid, arready, rvalid, busy, now, held_ar, held_aw, held_w} <= 0;
    else begin
      now <= now + 1;
      if ((held_ar[72] && held_ar != {arvalid, araddr, arlen})
          || (held_aw[72] && held_aw != {awvalid, awaddr, awlen})
          || (held_w[129] && held_w != {wvalid, wlast, wdata}))
        $fatal(1, "%m: an offer was changed before it was taken");
      held_ar <= {arvalid && !arready, araddr, arlen};
      held_aw <= {awvalid && !awready, awaddr, awlen};
      held_w <= {wvalid && !wready, wlast, wdata};
      {arready, awready, wready} <= {go(), go(), go()};

      if (arvalid && arready) reads.push_back(burst(araddr, arlen + 1, arsize, arburst));
      if (awvalid && awready) writes.push_back(burst(awaddr, awlen + 1, awsize, awburst));
      if (wvalid && wready) begin
        if (wstrb != '1) $fatal(1, "%m: a write is not of a whole beat");
        written.push_back({wlast, wdata});
        if (wlast) write_dues.push_back(now + latency);
      end

      if (!rvalid || rready) begin
        rvalid <= 0;
        if (reads.size() != 0 && reads[0].due <= now && go()) begin
          automatic burst_t head = reads.pop_front();
          automatic bit [127:0] data;
          rresp <= load_beat(head.address, data) ? 2'd0 : 2'd3;
          {rvalid, rlast, rdata} <= {1'b1, head.beats == 1, data};
          if (head.beats > 1) reads.push_front('{head.address + 16, head.beats - 1, head.due});
        end
      end

      if (!bvalid || bready) begin
        bvalid <= 0;
        if (writes.size() != 0 && write_dues.size() != 0 && write_dues[0] <= now && go()) begin
          automatic burst_t head = writes.pop_front();
          void'(write_dues.pop_front());
          {bvalid, bresp} <= {1'b1, 2'd0};
          for (int i = 0; i < head.beats; i++) begin
            automatic bit [128:0] beat = written.pop_front();
            if (beat[128] != (i == head.beats - 1)) $fatal(1, "%m: wlast is not on the last beat");
            if (!store_beat(head.address + 16 * i, beat[127:0])) bresp <= 2'd3;
          end
        end
      end
      busy <= (reads.size() != 0 && !(rvalid && !rready)) || write_dues.size() != 0;
    end
endmodule
