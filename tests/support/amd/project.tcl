# Projects, properties and runs.
namespace eval vivado {variable files {} properties {} routed 0}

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
command get_runs {} {must {$first eq "impl_1"} "No run $first"; return $first}
command get_board_parts {-quiet -latest_file_version} {
    set known {kv260_som:part0:1.4 zcu102:part0:3.4 zcu104:part0:1.1 zcu111:part0:1.4}
    set installed [lmap name [setting BOARD_FILES $known] {string cat xilinx.com: $name}]
    lsearch -all -inline $installed $first
}
command add_files {-norecurse} {
    foreach path $first {must {[file isfile $path]} "File $path does not exist"}
    lappend ::vivado::files {*}$first
}
command get_files {} {must {$first in $::vivado::files} "No file $first"; return $first}
command update_compile_order {-fileset=}

command launch_runs {-to_step= -jobs=} {
    must {[property sources_1 top] eq $::vivado::wrapper} "The top is not the wrapper"
    set runs $::vivado::project.runs
    spill $runs/top_kernel_0_synth_1/runme.log [setting SYNTHESIS_LOG "synth_design completed"]
    if {$option(-to_step) eq "write_bitstream"} {spill $runs/impl_1/$::vivado::wrapper.bit bits}
    set design $::vivado::design
    spill $::vivado::project.gen/sources_1/bd/$design/hw_handoff/$design.hwh handoff
}
command wait_on_run {} {
    dict set ::vivado::properties $first PROGRESS [setting PROGRESS 100%]
    set ::vivado::instances [lmap cell [dict keys $::vivado::cells] {string cat top_i/ $cell}]
}
command open_project {} {set ::vivado::instances [slurp $first]}
command open_run {} {set ::vivado::routed [info exists ::vivado::instances]}
