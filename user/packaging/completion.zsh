#compdef tracer

local -a common pid members choice group outputs recording budget report serve
local dashes=${words[(i)--]}

common=(
    {-v,--verbose}'[show details]'
    '--version[show the version]'
    {-h,--help}'[show the options]'
)
pid=('*'{-p+,--pid=}'[running processes]:pid:_sequence _pids')
outputs=(
    '*'{-o+,--output=}'[write a profile]:file:_files'
    '--format=[format where no ending tells]:format:(pprof folded html svg speedscope trace)'
    '--lines[a frame for each line]'
)
choice=(
    '*--filter=[keep only the samples with a label]:LABEL=VALUE: '
    '--debuginfod[fetch missing debug files]'
)
group=(
    '*--group-by=[labels at the root of each stack]:label:_sequence compadd - namespace pod container unit process pid thread tid context phase state category instance task tier class'
    $choice
)
report=(
    '*--base=[show what changed since this profile]:file:_files'
    '*--symbols=[name native frames from the files in this folder]:folder:_files -/'
    '--normalize[scale the base to the same total]'
    '--fail-above=[exit with 3 if something grew by this much]:percent: '
    '--sample-type=[the sample type to show]:name: '
)
serve=(
    '--listen=[where to listen]:address and port: '
    '*--allow-user=[a local user who needs no token]:user:_users'
    '--token-file=[holds the bearer token]:file:_files'
)
budget=('*--budget=[a bound for a context or function]:budget: ')
members=(
    '--children[also their descendants]'
    '*'{-n+,--name=}'[all processes with this name]:name:_process_names -a'
    '*--pod=[all processes of a Kubernetes pod]:name: '
    '--all[the whole machine]'
    '*'{-c+,--container=}'[all processes of a container]:name or id: '
    '*--cgroup=[all processes of a cgroup]:path:_files -/'
    '--frames=[which frames a stack holds]:choice:(mixed script native)'
)
recording=(
    $members
    {-d+,--duration=}'[how long to record]:time: '
    {-F+,--frequency=}'[ticks per second of CPU time]:Hz: '
    '*'{-e+,--event=}'[what to record]:event:_sequence compadd - cpu wall tasks calls objects heap rss vmem'
    '*--probes=[describe an interpreter]:file:_files'
    '*--func=[count and time a native function]:symbol: '
    '--max-overhead=[what each event may cost]:percent: '
    '--max-walk-time=[cut a stack walk after this long]:time: '
    '--heap-sample=[mean bytes between heap samples]:size: '
    '--heap-objects[also watch the object allocator]'
    '--heap-allocs-only[watch no frees]'
    '--stats=[statistics as JSON Lines]:file:_files'
    '--stats-interval=[how often to take statistics]:time: '
    '--exact[also count each allocation and message]'
    '--instance=[a name for this run]:id: '
    '--heap-warn=[warn when a heap grows past this]:size: '
    '--heap-limit=[act when a heap grows past this]:size: '
    '--on-limit=[what to do at the limit]:action:(report snapshot SIGUSR1 SIGUSR2 SIGTERM SIGKILL)'
    '--share-stats[let the command read its own counters]'
)

if [[ $words[2] != report ]] && ((dashes < CURRENT)); then
    shift $dashes words
    ((CURRENT -= dashes))
    _normal
    return
fi
if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then
    _values subcommand 'top[watch a target live]' 'report[merge, compare and convert profiles]' \
        'serve[profiles and metrics over HTTP]' 'dump[what each thread and task is doing]' \
        'doctor[say what works here]'
    return
fi

local subcommand=$words[2]
if [[ $subcommand == (top|serve|dump|report|doctor) ]]; then
    shift words
    ((CURRENT--))
fi
case $subcommand in
report) _arguments -S $common $group $outputs $report '*:profile:_files' ;;
dump) _arguments $common $pid $members $choice '--json[print JSON]' ;;
doctor) _arguments $common $pid ;;
serve) _arguments $common $pid $group $recording $serve ;;
top) _arguments $common $pid $group $outputs $recording $budget ;;
*) _arguments $common $pid $group $outputs $recording $budget '--every=[a profile for each period]:time: ' \
    '--keep=[delete all but the last periods]:count: ' ;;
esac
