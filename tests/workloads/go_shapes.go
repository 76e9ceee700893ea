// Usage: go_shapes MODE. With "shares" it also profiles itself, into own.pb.gz.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"
)

var sink uint64
var kept [][]*int
var truth = map[string]interface{}{}

func repeat(milliseconds time.Duration, work func()) {
	for start := time.Now(); time.Since(start) < milliseconds*time.Millisecond; {
		work()
	}
}

func cpuSeconds() float64 {
	var used syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &used)
	return float64(used.Utime.Nano()+used.Stime.Nano()) / 1e9
}

//go:noinline
func frameless(n uint64) uint64 {
	for i := uint64(0); i < 100000; i++ {
		n = n*31 + i // hot
	}
	return n
}

//go:noinline
func noteTraceback() {
	if truth["traceback"] != nil {
		return
	}
	addresses := make([]uintptr, 64)
	frames := runtime.CallersFrames(addresses[:runtime.Callers(2, addresses)])
	var rows [][]interface{}
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		rows = append(rows, []interface{}{frame.Function, frame.File, frame.Line})
	}
	truth["traceback"] = rows
}

type worker struct{}

//go:noinline
func (worker) method() { noteTraceback(); sink += frameless(sink) }

func inlined() { worker{}.method() }

//go:noinline
func light() { repeat(400, inlined) }

//go:noinline
func heavy() {
	repeat(1200, func() {
		inlined()
	})
}

//go:noinline
func readsClock() {
	repeat(400, func() {})
}

//go:noinline
func recurse(depth int) int {
	var room [200]int
	if room[depth%200] = depth; depth == 0 {
		return 0
	}
	return recurse(depth-1) + room[depth%7]
}

//go:noinline
func growsStack(done chan int) { done <- recurse(100) }

//go:noinline
func allocates() {
	repeat(500, func() {
		row := make([]*int, 5000)
		for i := range row {
			row[i] = new(int)
		}
		kept = append(kept[len(kept)/100:], row)
	})
}

//go:noinline
func faults() {
	defer func() { recover(); sink += frameless(sink) }()
	var nothing *uint64
	sink = *nothing
}

func labelled(name string, labels ...string) {
	done := make(chan int)
	go pprof.Do(context.Background(), pprof.Labels(append(labels, "name", name)...), func(context.Context) {
		header := make([]byte, 64)
		truth[name] = strings.Fields(string(header[:runtime.Stack(header, false)]))[1]
		for start := cpuSeconds(); cpuSeconds()-start < 0.1; {
			repeat(10, func() { sink += frameless(sink) })
		}
		done <- 0
	})
	<-done
}

func main() {
	fmt.Println("ready")
	bufio.NewReader(os.Stdin).ReadString('\n')
	switch os.Args[1] {
	case "shares":
		file, _ := os.Create("own.pb.gz")
		pprof.StartCPUProfile(file)
		for name, work := range map[string]func(){"heavy": heavy, "light": light, "readsClock": readsClock} {
			before := cpuSeconds()
			work()
			work()
			truth["main."+name] = cpuSeconds() - before
		}
		pprof.StopCPUProfile()
	case "switches":
		heavy := func() { repeat(200, inlined) }
		heavy()
		repeat(200, faults)
		readsClock()
		done := make(chan int)
		repeat(300, func() { go growsStack(done); <-done })
		allocates()
	case "labels":
		var many []string
		for i := 0; i < 20; i++ {
			many = append(many, fmt.Sprint("key", i), fmt.Sprint(i))
		}
		labelled("first", "route", "/search")
		labelled("second", "route", "<b>\n", "thread", "its own")
		labelled("many", many...)
		labelled("long", "text", strings.Repeat("x", 300))
	}
	json.NewEncoder(os.Stdout).Encode(truth)
}
