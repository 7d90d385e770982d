# Reports in Vivado's layout.
command get_cells {-hierarchical -filter=} {
    must {$::vivado::open ne ""} "No open design"
    if {$option(-filter) eq "REF_NAME =~ PLLE4_*"} {return plle4}
    must {[regexp {^NAME =~ (\S+)$} $option(-filter) -> pattern]} "Unknown filter"
    lsearch -all -inline $::vivado::instances $pattern
}

proc table {title rows} {
    set rule "+----------------------------+--------+-------+------------+-----------+-------+\n"
    set text "$title\n[string repeat - [string length $title]]\n\n$rule"
    append text "|          Site Type         |  Used  | Fixed | Prohibited | Available | Util% |\n"
    append text $rule
    foreach {name used} $rows {
        append text [format "| %-26s | %6s |" $name $used]
        append text "     0 |          0 |    117120 |  9.99 |\n"
    }
    return $text$rule\n
}

command report_utilization {-cells= -file=} {
    # Without -cells, the shell's memory is counted too.
    set tiles [expr {[info exists option(-cells)] || ![info exists ::vivado::instances] ? 10.5 : 210.5}]
    set blocks [list "Block RAM Tile" $tiles "  RAMB36/FIFO*" 9 "    RAMB36E2 only" 9 "  RAMB18" 3]
    if {[setting URAM 2] ne "none"} {lappend blocks URAM [setting URAM 2]}
    spill $option(-file) [string cat \
        "| Design State : Routed\n\nTable of Contents\n1. CLB Logic\n3. BLOCKRAM\n\n" \
        [table "1. CLB Logic" [subst {
            "CLB LUTs*" [setting LUTS 20345] "  LUT as Logic" 19045 "  LUT as Memory" 1300
            "    LUT as Distributed RAM" 1000 "    LUT as Shift Register" 300 "CLB Registers" 31000
        }]] \
        [table "3. BLOCKRAM" $blocks] \
        [table "4. ARITHMETIC" {DSPs 64 "  DSP48E2 only" 64}] \
        "| URAM288  |    2 |            BLOCKRAM |"]
}

# FAKE_WNS has each run's in turn, at 250 MHz. A changed PLL adds some jitter.
proc slack {kind} {
    set slacks [setting $kind 0.125]
    set slack [lindex $slacks [expr {$::vivado::open eq "impl_2" ? "end" : 0}]]
    if {$kind ne "WNS" || [pll_mhz] eq ""} {return $slack}
    format %.3f [expr {$slack + 1e3 / [pll_mhz] - 4 - 0.02}]
}

command report_timing_summary {-file=} {
    set headings {}
    foreach {worst total} {WNS TNS WHS THS WPWS TPWS} {
        lappend headings "${worst}(ns)" "${total}(ns)"
        lappend headings "$total Failing Endpoints" "$total Total Endpoints"
        lappend values [slack $worst] 0.000 0 81234
    }
    set rules [lmap heading $headings {regsub -all . $heading -}]
    set lines [lmap row [list $headings $rules $values] {
        join [lmap cell $row heading $headings {
            format %*s [expr {max(11, [string length $heading])}] $cell
        }] "  "
    }]
    set rule [string repeat - 96]
    spill $option(-file) "$rule\n| Design Timing Summary\n| ---------------------\n$rule\n
[join $lines "  \n"]  \n\n\n$rule\n| Intra Clock Table\n| -----------------\n$rule\n
Clock         WNS(ns)      TNS(ns)\n-----         -------      -------
clk_pl_0        9.000        0.000"
}
