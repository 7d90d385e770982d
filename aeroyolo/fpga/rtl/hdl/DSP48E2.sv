// AMD's DSP48E2 slice, written from UG579 for the modes that the design may use: a multiplier with
// its pre-adder, and an adder with C or the cascade. Any other mode stops the simulation.
module DSP48E2 #(
    parameter AMULTSEL = "A", BMULTSEL = "B", PREADDINSEL = "A", USE_MULT = "MULTIPLY", USE_SIMD = "ONE48",
    parameter int AREG = 1, ACASCREG = 1, DREG = 1, ADREG = 1, BREG = 1, BCASCREG = 1, CREG = 1, MREG = 1, PREG = 1,
    parameter int INMODEREG = 1, OPMODEREG = 1, ALUMODEREG = 1, CARRYINREG = 1, CARRYINSELREG = 1
) (
    input logic CLK,
    input logic [29:0] A, ACIN,
    input logic [17:0] B, BCIN,
    input logic [47:0] C, PCIN,
    input logic [26:0] D,
    input logic [4:0] INMODE,
    input logic [8:0] OPMODE,
    input logic [3:0] ALUMODE,
    input logic [2:0] CARRYINSEL,
    input logic CARRYIN, CARRYCASCIN, MULTSIGNIN,
    input logic CEA1, CEA2, CED, CEAD, CEB1, CEB2, CEC, CEM, CEP, CEINMODE, CECTRL, CEALUMODE, CECARRYIN,
    input logic RSTA, RSTB, RSTC, RSTD, RSTM, RSTP, RSTINMODE, RSTCTRL, RSTALUMODE, RSTALLCARRYIN,
    output logic [47:0] P, PCOUT
);
  /*verilator inline_module*/
  localparam bit KNOWN = AMULTSEL == "AD" && BMULTSEL == "B" && PREADDINSEL == "A" && USE_MULT == "MULTIPLY"
      && USE_SIMD == "ONE48" && AREG == 1 && BREG == 2 && DREG == 1 && ADREG == 1 && CREG == 1 && MREG == 1
      && PREG == 1 && INMODEREG + OPMODEREG + ALUMODEREG + CARRYINREG + CARRYINSELREG == 0;
  logic signed [26:0] a2, d, ad;
  logic signed [17:0] b1, b2;
  logic signed [44:0] m;
  logic [47:0] c;
  wire [47:0] z = OPMODE[6:4] == 3'b001 ? PCIN : OPMODE[6:4] == 3'b011 ? c : 0;
  assign PCOUT = P;

  always_ff @(posedge CLK) begin
    if (RSTP || CEP) P <= RSTP ? 0 : z + 48'(m) + 48'(CARRYIN);
    if (RSTM || CEM) m <= RSTM ? 45'sd0 : 45'(ad) * 45'(b2);
    if (RSTD || CEAD) ad <= RSTD ? 0 : d + a2;
    if (RSTA || CEA2) a2 <= RSTA ? 0 : A[26:0];
    if (RSTD || CED) d <= RSTD ? 0 : D;
    if (RSTB || CEB2) b2 <= RSTB ? 0 : b1;
    if (RSTB || CEB1) b1 <= RSTB ? 0 : B;
    if (RSTC || CEC) c <= RSTC ? 0 : C;
`ifndef SYNTHESIS
    if (!KNOWN || INMODE != 5'b00100 || ALUMODE != 0 || CARRYINSEL != 0 || OPMODE[3:0] != 4'b0101
        || !(OPMODE[8:4] inside {0, 1, 3}))
      $fatal(1, "%m: the model of the DSP48E2 lacks this mode");
`endif
  end
endmodule
