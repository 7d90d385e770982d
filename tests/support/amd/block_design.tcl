# Block designs. A cell's pins follow from its settings, and each must be connected exactly once.
namespace eval vivado {
    variable cells {} driven {} used {} catalogue {
        xilinx.com:ip:zynq_ultra_ps_e:3.4 {} xilinx.com:ip:clk_wiz:6.0 {}
        xilinx.com:ip:proc_sys_reset:5.0 {} xilinx.com:ip:smartconnect:1.0 {}
    }
}

proc pins {cell} {
    set vlnv [dict get $::vivado::cells $cell]
    switch [lindex [split $vlnv :] 2] {
        zynq_ultra_ps_e {
            set pins {pl_clk0 pl_resetn0}
            foreach {switch more} {
                M_AXI_GP0 {M_AXI_HPM0_FPD maxihpm0_fpd_aclk}
                M_AXI_GP1 {M_AXI_HPM1_FPD maxihpm1_fpd_aclk}
                S_AXI_GP2 {S_AXI_HP0_FPD saxihp0_fpd_aclk}
            } {
                if {[property $cell CONFIG.PSU__USE__$switch]} {lappend pins {*}$more}
            }
            return $pins
        }
        clk_wiz {list clk_in1 clk_out1 locked [property $cell CONFIG.RESET_PORT]}
        proc_sys_reset {
            list slowest_sync_clk ext_reset_in dcm_locked interconnect_aresetn peripheral_aresetn
        }
        smartconnect {
            set pins {aclk aresetn M00_AXI}
            must {[property $cell CONFIG.NUM_SI] <= 16} "A SmartConnect has 16 slaves at most"
            for {set i 0} {$i < [property $cell CONFIG.NUM_SI]} {incr i} {
                lappend pins [format S%02d_AXI $i]
            }
            return $pins
        }
        default {list ap_clk ap_rst_n {*}[dict get $::vivado::catalogue $vlnv]}
    }
}

command update_ip_catalog {} {
    foreach path [property project ip_repo_paths] {
        dict set ::vivado::catalogue {*}[slurp $path/component.xml]
    }
}
command get_ipdefs {-all} {dict keys $::vivado::catalogue $first}
command create_bd_design {} {set ::vivado::design $first; lappend ::vivado::files $first.bd}
command create_bd_cell {-type= -vlnv=} {
    must {[dict exists $::vivado::catalogue $option(-vlnv)]} "No IP for $first"
    dict set ::vivado::cells $first $option(-vlnv)
    return $first
}
command apply_bd_automation {-rule= -config=} {
    property project board_part
    foreach {name value} {M_AXI_GP0 1 M_AXI_GP1 1 S_AXI_GP2 0} {
        dict set ::vivado::properties $first CONFIG.PSU__USE__$name $value
    }
}
foreach name {get_bd_pins get_bd_intf_pins} {
    command $name {} {
        lassign [split $first /] cell pin
        must {$pin in [pins $cell]} "No pin $first"
        return $first
    }
}
foreach name {connect_bd_net connect_bd_intf_net} {
    command $name {} {
        must {[lindex $words 1] ni $::vivado::driven} "[lindex $words 1] has two drivers"
        lappend ::vivado::driven [lindex $words 1]
        lappend ::vivado::used {*}$words
    }
}
command get_bd_addr_segs {} {
    lassign [split $first /] cell interface block
    must {$interface in [pins $cell] && $block eq "reg0"} "No segment $first"
    return $first
}
command assign_bd_address {-offset= -range=}
command validate_bd_design {} {
    dict for {cell vlnv} $::vivado::cells {
        foreach pin [pins $cell] {
            must {"$cell/$pin" in $::vivado::used} "$cell/$pin is unconnected"
        }
        if {[string match *:zynq_ultra_ps_e:* $vlnv]} {
            dict set ::vivado::properties $cell/pl_clk0 CONFIG.FREQ_HZ [setting PL_HZ 99999001]
        }
        if {[string match *:clk_wiz:* $vlnv]} {
            set mhz [setting MHZ [property $cell CONFIG.CLKOUT1_REQUESTED_OUT_FREQ]]
            set hertz [expr {round($mhz * 999990)}]
            dict set ::vivado::properties $cell/clk_out1 CONFIG.FREQ_HZ $hertz
        }
    }
}
command save_bd_design {}
command make_wrapper {-files= -top -import} {
    set ::vivado::wrapper [file rootname $option(-files)]_wrapper
}
