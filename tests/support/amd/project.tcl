# Projects, properties and runs.
namespace eval vivado {variable files {} properties {} open {} runs {synth_1 impl_1}}

proc property {object name} {dict get $::vivado::properties $object [string toupper $name]}

command set_property {-dict=} {
    set pairs [expr {[info exists option(-dict)] ? $option(-dict) : [lrange $words 0 1]}]
    must {[lindex $words end] ne ""} "set_property expects an object"
    foreach {name value} $pairs {
        dict set ::vivado::properties [lindex $words end] [string toupper $name] $value
    }
}
command get_property {} {property [lindex $words 1] $first}
command create_project {-force -part=} {set ::vivado::project [lindex $words 1]/$first}
command close_project {}
command current_project {} {return project}
command current_fileset {} {return sources_1}
command get_runs {} {must {$first in $::vivado::runs} "No run $first"; return $first}
command get_board_parts {-quiet -latest_file_version} {
    set known {xilinx.com:kv260_som:part0:1.4 xilinx.com:zcu104:part0:1.1}
    set installed [setting BOARD_FILES $known]
    lsearch -all -inline $installed $first
}
command add_files {-norecurse -fileset=} {
    foreach path $first {must {[file isfile $path]} "File $path does not exist"}
    lappend ::vivado::files {*}$first
}
command get_files {} {must {$first in $::vivado::files} "No file $first"; return $first}
command update_compile_order {-fileset=}

command create_run {-parent_run= -flow= -strategy=} {
    must {$option(-parent_run) eq "synth_1"} "No run $option(-parent_run)"
    lappend ::vivado::runs $first
}
command launch_runs {-jobs=} {
    must {[property sources_1 top] eq $::vivado::wrapper} "The top is not the wrapper"
    must {$first in $::vivado::runs} "No run $first"
    set log $::vivado::project.runs/top_kernel_0_synth_1/runme.log
    spill $log [setting SYNTHESIS_LOG "synth_design completed"]
    set design $::vivado::design
    spill $::vivado::project.gen/sources_1/bd/$design/hw_handoff/$design.hwh handoff
}
command wait_on_run {} {
    dict set ::vivado::properties $first FLOW "Vivado Implementation 2024"
    dict set ::vivado::properties $first PROGRESS [expr {$first eq [setting FAILS {}] ? "40%" : "100%"}]
    set ::vivado::instances [lmap cell [dict keys $::vivado::cells] {string cat top_i/ $cell}]
}
command open_project {} {set ::vivado::instances [slurp $first]}
command open_run {} {
    must {[info exists ::vivado::instances] && $first ne [setting FAILS {}]} "$first is not complete"
    must {$::vivado::open eq ""} "A design is open"
    set ::vivado::open $first
}
command synth_design {-top= -mode=} {
    spill synthesis.log [setting SYNTHESIS_LOG "synth_design completed"]
    set ::vivado::open synth_1
}
command close_design {} {set ::vivado::open ""}
command write_bitstream {-force} {
    must {[string match impl_* $::vivado::open]} "No routed design"
    spill $first [list $::vivado::open [pll_mhz]]
}

# Empty while the PLL is as the block design made it.
proc pll_mhz {} {
    if {![dict exists $::vivado::properties plle4]} return
    set vco [expr {100.0 * [property plle4 CLKFBOUT_MULT] / [property plle4 DIVCLK_DIVIDE]}]
    must {750 <= $vco && $vco <= 1500} "The PLL's oscillator is out of range"
    expr {$vco / [property plle4 CLKOUT0_DIVIDE]}
}
