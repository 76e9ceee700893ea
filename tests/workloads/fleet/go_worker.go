// One of a crowd: it works for a moment every few seconds.
package main

import "time"

//go:noinline
func work() {
	for start := time.Now(); time.Since(start) < 5*time.Millisecond; {
	}
}

func main() {
	for {
		work()
		time.Sleep(8 * time.Second)
	}
}
