// Usage: go_allocates ROUNDS. Allocates in three ways, and prints the bytes of each by Go's own counter.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"strconv"
)

type order struct {
	next  *order
	price [5]int
}

var kept [50000]*order
var sink []byte

// Some of these stay, so that later spans are partly in use.
//
//go:noinline
func orders(round int) {
	for i := 0; i < 1000; i++ {
		kept[(round*1000+i)/7%len(kept)] = &order{}
	}
}

//go:noinline
func buffers(int) {
	for i := 0; i < 20; i++ {
		sink = make([]byte, 2000)
	}
}

//go:noinline
func tables(int) { sink = make([]byte, 100000) }

func allocated() uint64 {
	var statistics runtime.MemStats
	runtime.ReadMemStats(&statistics)
	return statistics.TotalAlloc
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	truth := map[string]uint64{}
	fmt.Println("ready")
	bufio.NewReader(os.Stdin).ReadString('\n')
	for name, step := range map[string]func(int){"orders": orders, "buffers": buffers, "tables": tables} {
		before := allocated()
		for round := 0; round < rounds; round++ {
			step(round)
		}
		truth["main."+name] = allocated() - before
	}
	json.NewEncoder(os.Stdout).Encode(truth)
}
