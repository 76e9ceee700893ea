// Stacks that grow and move, goroutines that change threads, and panics, in probed functions.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
)

var descents, panics int64

//go:noinline
func descend(depth int) int {
	var padding [64]int
	atomic.AddInt64(&descents, 1)
	padding[depth%64] = depth
	if depth == 0 {
		runtime.Gosched()
		runtime.GC()
		return 0
	}
	return descend(depth-1) + padding[depth%64]
}

//go:noinline
func explode() {
	atomic.AddInt64(&panics, 1)
	panic("expected")
}

//go:noinline
func survive() {
	defer func() { recover() }()
	explode()
}

func main() {
	fmt.Println("ready")
	bufio.NewReader(os.Stdin).ReadString('\n')
	var group sync.WaitGroup
	var sum int64
	for i := 0; i < 8; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for round := 0; round < 5; round++ {
				survive()
				atomic.AddInt64(&sum, int64(descend(200)))
			}
		}()
	}
	group.Wait()
	fmt.Printf("{\"main.descend\": %d, \"main.explode\": %d, \"sum\": %d}\n", descents, panics, sum)
}
