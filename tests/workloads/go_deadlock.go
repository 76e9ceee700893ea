// Goroutines that wait in several ways. A line of input makes it print Go's own dump of them.
package main

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"
)

var first, second sync.Mutex

func transfer(from, to *sync.Mutex) {
	from.Lock()
	time.Sleep(50 * time.Millisecond)
	to.Lock()
}

func receive(from chan int) {
	<-from
}

func nap() {
	time.Sleep(time.Hour)
}

func main() {
	go transfer(&first, &second)
	go transfer(&second, &first)
	go receive(make(chan int))
	go nap()
	time.Sleep(200 * time.Millisecond)
	fmt.Println("ready")
	fmt.Scanln()
	dump := make([]byte, 1<<16)
	os.Stdout.Write(dump[:runtime.Stack(dump, true)])
}
