# The IP packager, which finds the interfaces in the top module's real ports.
namespace eval ipx {}
namespace eval vivado {variable clocked {} arguments {}}

proc infer_interfaces {ports} {
    set lite {awvalid awready awaddr wvalid wready wdata wstrb bvalid bready bresp
        arvalid arready araddr rvalid rready rdata rresp}
    set full [concat $lite {awlen awsize awburst wlast arlen arsize arburst rlast}]
    set required [list s_axi_ $lite m_axi_ $full s_axis {tdata tvalid tready}]
    set interfaces {}
    foreach port $ports {
        if {$port in {ap_clk ap_rst_n interrupt}} continue
        must {[regexp {^([ms]_axis?_\w+)_([a-z]+)$} $port -> name signal]} "$port is in no interface"
        dict lappend interfaces $name $signal
    }
    dict for {name signals} $interfaces {
        foreach signal [dict get $required [string range $name 0 5]] {
            must {$signal in $signals} "$name lacks $signal"
        }
    }
    return [dict keys $interfaces]
}

command ipx::package_project {-root_dir= -vendor= -library= -taxonomy= -import_files} {
    set top [property sources_1 top]
    set names [lmap path $::vivado::files {file tail $path}]
    foreach path [lsearch -all -inline -not $::vivado::files *.mem] {
        set text [regsub -all {//[^\n]*} [slurp $path] ""]
        foreach {-> name} [regexp -all -inline {"([^"\n]+\.mem)"} $text] {
            must {$name in $names} "$path reads $name, which is not in the project"
        }
        if {[regexp "module\\s+$top\\s*\\((\[^;\]*)\\);" $text -> header]} {
            must {[file extension $path] eq ".v"} "The top must be plain Verilog"
            set ::vivado::ports [regexp -all -inline {\w+(?=\s*,)} $header,]
        }
    }
    must {[info exists ::vivado::ports]} "No module $top"
    set ::vivado::interfaces [infer_interfaces $::vivado::ports]
    set ::vivado::root $option(-root_dir)
    set ::vivado::vlnv $option(-vendor):$option(-library):$top:1.0
}
command ipx::current_core {} {return core}
command ipx::associate_bus_interfaces {-busif= -clock= -reset=} {
    foreach {kind name} [array get option] {
        must {$name in [concat $::vivado::ports $::vivado::interfaces]} "No interface $name"
        lappend ::vivado::clocked $name
    }
}
command ipx::get_bus_interfaces {-of_objects=} {lsearch -inline -exact $::vivado::interfaces $first}
command ipx::get_memory_maps {-of_objects=} {
    lsearch -inline -exact [lsearch -all -inline $::vivado::interfaces s_axi_*] $first
}
command ipx::get_address_blocks {-of_objects=} {
    if {$first eq "reg0" && $option(-of_objects) ne ""} {return $option(-of_objects)/reg0}
}
foreach name {add_bus_parameter add_register_parameter add_register} {
    command ipx::$name {} {
        must {[lindex $words 1] ne ""} "Nothing to add $first to"
        if {$first eq "ASSOCIATED_BUSIF"} {lappend ::vivado::arguments [lindex $words 1]}
        return [lindex $words 1]/$first
    }
}
command ipx::create_xgui_files {}
command ipx::update_checksums {}
command ipx::save_core {} {
    foreach name [concat $::vivado::interfaces ap_rst_n] {
        must {$name in $::vivado::clocked} "$name has no clock"
    }
    spill $::vivado::root/component.xml [list $::vivado::vlnv $::vivado::interfaces]
}

command package_xo {-force -xo_path= -kernel_name= -ip_directory= -ctrl_protocol=} {
    lassign [slurp $option(-ip_directory)/component.xml] vlnv interfaces
    must {[property core sdx_kernel] && $option(-ctrl_protocol) eq "user_managed"} "No ap_start"
    set masters [lsearch -all -inline $interfaces m_*]
    set pointed [lmap register $::vivado::arguments {property $register/ASSOCIATED_BUSIF value}]
    must {[lsort -unique $pointed] eq [lsort $masters]} "Each master needs an argument"
    spill $option(-xo_path) [list $option(-kernel_name) {*}$masters]
}
