proc burn {count} { for {set i 0} {$i < $count} {incr i} {} }
proc large {} { burn 300000 }
proc small {} { uplevel 1 {burn 100000} }
proc fails {} { namespace eval ::space { error expected } }
proc main {} {
    for {set round 0} {$round < 10} {incr round} { large; catch fails; small }
}
puts ready; flush stdout; gets stdin
main
