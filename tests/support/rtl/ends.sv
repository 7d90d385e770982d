// Stream ends that stall at random, in bursts of a random likelihood.
module dice (input logic clk, output logic go);
  int percent = 50;
  always_ff @(posedge clk) begin
    if ($urandom % 64 == 0) percent <= $urandom % 3 == 0 ? 100 : 5 + $urandom % 95;
    go <= $urandom % 100 < percent;
  end
endmodule

module source #(int WIDTH, int COUNT, parameter FILE) (
    input logic clk, on, output logic [WIDTH-1:0] data, output logic valid, input logic ready);
  logic [WIDTH-1:0] words[COUNT];
  logic go;
  int sent = 0;
  initial $readmemh(FILE, words);
  dice dice (.*);
  always_ff @(posedge clk)
    if (!on) valid <= 0;
    else if (ready || !valid) begin
      valid <= go && sent < COUNT;
      data <= go && sent < COUNT ? words[sent] : ~data;
      if (go) sent <= sent + 1;
    end
endmodule

module sink #(int WIDTH, parameter NAME) (
    input logic clk, on, input logic [WIDTH-1:0] data, input logic valid, output logic ready);
  logic go;
  dice dice (.*);
  assign ready = go && on;
  always_ff @(posedge clk) if (valid && ready) $display("%s %h", NAME, data);
endmodule

// Asks a memory for words at random, and takes each when it is due.
module asker #(int WIDTH, parameter NAME, int LATENCY) (
    input logic clk, on, input logic [WIDTH-1:0] data, output logic due, next);
  logic go;
  logic [LATENCY-1:0] asked = 0;
  int count = 0;
  dice dice (.*);
  assign {next, due} = {go && on && count < 700, asked[LATENCY-1]};
  always_ff @(posedge clk) begin
    {asked, count} <= {LATENCY'({asked, next}), count + int'(next)};
    if (due) $display("%s %h", NAME, data);
  end
endmodule
