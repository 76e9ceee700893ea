# shellcheck shell=bash
# Completion of tracer's arguments for bash. It works without the bash-completion package too.

_tracer_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "$word")
}

_tracer_offer_files() {
    compopt -o filenames 2>/dev/null
    _tracer_offer -f
}

# Completes what follows the last comma.
_tracer_offer_list() {
    local head=${word%"${word##*,}"}
    word=${word##*,}
    _tracer_offer -P "$head" -W "$1"
}

_tracer() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} flags at
    COMPREPLY=()

    for ((at = 1; at < COMP_CWORD; at++)); do
        [ "${COMP_WORDS[at]}" = -- ] || continue
        if [ "${COMP_WORDS[1]}" = report ]; then
            _tracer_offer_files
        elif declare -F _command_offset >/dev/null; then
            _command_offset $((at + 1))
        elif ((at + 1 == COMP_CWORD)); then
            _tracer_offer -c
        else
            _tracer_offer_files
        fi
        return
    done

    # bash splits --flag=value into three words.
    [ "$previous" != = ] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    [ "$word" != = ] || word=

    case ${COMP_WORDS[1]} in
    report) flags="--output --format --group-by --filter --lines --base --normalize --fail-above
        --sample-type --symbols --debuginfod" ;;
    dump) flags="--pid --children --name --container --pod --cgroup --all --frames --filter
        --debuginfod --json" ;;
    doctor) flags="--pid" ;;
    *) flags="--pid --children --name --container --pod --cgroup --all --duration --frequency --event
        --frames --group-by --filter --probes --func --max-overhead --max-walk-time --heap-sample
        --heap-objects --heap-allocs-only --stats --stats-interval --exact --instance --heap-warn --heap-limit
        --on-limit --share-stats --debuginfod" ;;&
    serve) flags+=" --listen --token-file --allow-user" ;;
    top) flags+=" --output --format --lines --budget" ;;
    *) flags+=" --output --format --lines --budget --every --keep" ;;
    esac

    case $previous in
    -p | --pid) _tracer_offer_list "$(cd /proc && echo [0-9]*)" ;;
    -n | --name) _tracer_offer -W "$(cat /proc/[0-9]*/comm 2>/dev/null | grep -x '[[:alnum:]_.:+-]*')" ;;
    -e | --event) _tracer_offer_list "cpu wall tasks calls objects heap rss vmem" ;;
    --group-by) _tracer_offer_list "namespace pod container unit process pid thread tid context
        phase state category instance task tier class" ;;
    --format) _tracer_offer -W "pprof folded html svg speedscope trace" ;;
    --frames) _tracer_offer -W "mixed script native" ;;
    --on-limit) _tracer_offer -W "report snapshot" -A signal ;;
    -o | --output | --base | --symbols | --probes | --stats | --cgroup | --token-file) _tracer_offer_files ;;
    -c | --container | --pod | -d | --duration | -F | --frequency | --func | --max-overhead | --heap-sample | \
        --stats-interval | --instance | --heap-warn | --heap-limit | --budget | --sample-type | \
        --every | --keep | --listen | --allow-user | --max-walk-time | --filter | --fail-above) ;;
    *)
        if [[ $word != -* && $COMP_CWORD = 1 ]]; then
            _tracer_offer -W "top serve dump report doctor"
        elif [[ $word != -* && ${COMP_WORDS[1]} = report ]]; then
            _tracer_offer_files
        else
            _tracer_offer -W "$flags --verbose --version --help"
        fi
        ;;
    esac
}

complete -F _tracer tracer
