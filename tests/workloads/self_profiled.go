// Writes cpu.pb.gz and heap.pb.gz with Go's own profiler.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

var kept [][]byte

//go:noinline
func hoard() {
	for i := 0; i < 100; i++ {
		kept = append(kept, make([]byte, 1<<16))
	}
}

func spin(context.Context) {
	for start := time.Now(); time.Since(start) < 400*time.Millisecond; {
	}
}

func create(name string) *os.File {
	file, err := os.Create(name)
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	runtime.MemProfileRate = 1
	hoard()
	runtime.GC()
	pprof.WriteHeapProfile(create("heap.pb.gz"))
	pprof.StartCPUProfile(create("cpu.pb.gz"))
	pprof.Do(context.Background(), pprof.Labels("route", "/search"), spin)
	pprof.StopCPUProfile()
}
