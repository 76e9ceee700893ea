// Usage: go_deep DEPTH. Spins under that many calls.
package main

import (
	"fmt"
	"os"
	"strconv"
)

var sink int

//go:noinline
func leaf() {
	for {
		sink++
	}
}

//go:noinline
func descend(depth int) {
	if depth == 0 {
		leaf()
	}
	descend(depth - 1)
	sink++
}

func main() {
	depth, _ := strconv.Atoi(os.Args[1])
	fmt.Println("ready")
	descend(depth)
}
