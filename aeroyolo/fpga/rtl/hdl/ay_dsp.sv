// One DSP48E2 with every register on: p = (a + d) * b + addend, four cycles after a, d and b.
// The addend is the previous DSP's `cascade` a cycle before p, or else c two cycles before.
module ay_dsp #(
    parameter bit CASCADED = 0
) (
    input logic clk,
    input logic [26:0] a, d,
    input logic [17:0] b,
    input logic [47:0] c, previous,
    output logic [47:0] p, cascade
);
  DSP48E2 #(
      .AMULTSEL("AD"), .BMULTSEL("B"), .PREADDINSEL("A"), .USE_MULT("MULTIPLY"), .USE_SIMD("ONE48"),
      .AREG(1), .ACASCREG(1), .DREG(1), .ADREG(1), .BREG(2), .BCASCREG(2), .CREG(1), .MREG(1), .PREG(1),
      .INMODEREG(0), .OPMODEREG(0), .ALUMODEREG(0), .CARRYINREG(0), .CARRYINSELREG(0)
  ) slice (
      .CLK(clk), .A({3'b111, a}), .D(d), .B(b), .C(c), .PCIN(previous), .P(p), .PCOUT(cascade),
      .INMODE(5'b00100), .OPMODE({2'b00, CASCADED ? 3'b001 : 3'b011, 4'b0101}), .ALUMODE(4'b0000),
      .CARRYIN(1'b0), .CARRYINSEL(3'b000), .ACIN(30'd0), .BCIN(18'd0), .CARRYCASCIN(1'b0), .MULTSIGNIN(1'b0),
      .CEA1(1'b0), .CEA2(1'b1), .CED(1'b1), .CEAD(1'b1), .CEB1(1'b1), .CEB2(1'b1), .CEC(1'b1), .CEM(1'b1),
      .CEP(1'b1), .CEINMODE(1'b0), .CECTRL(1'b0), .CEALUMODE(1'b0), .CECARRYIN(1'b0),
      .RSTA(1'b0), .RSTB(1'b0), .RSTC(1'b0), .RSTD(1'b0), .RSTM(1'b0), .RSTP(1'b0),
      .RSTINMODE(1'b0), .RSTCTRL(1'b0), .RSTALUMODE(1'b0), .RSTALLCARRYIN(1'b0));
endmodule
