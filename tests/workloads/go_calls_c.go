// Go calls C, which calls Go, which calls C.
package main

/*
#include <time.h>

extern void calledBack(void);

static __attribute__((noinline)) void inner_c(void)
{
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 5;)
        for (volatile int i = 0; i < 100000; i++)
            ;
}

static __attribute__((noinline)) void outer_c(void)
{
    calledBack();
    __asm__ volatile("");
}
*/
import "C"

import (
	"bufio"
	"fmt"
	"os"
)

var sink int

//go:noinline
func innerGo() {
	for i := 0; i < 200000000; i++ {
		sink += i
	}
}

//export calledBack
func calledBack() {
	innerGo()
	C.inner_c()
}

//go:noinline
func outerGo() { C.outer_c() }

//export fromLibrary
func fromLibrary() { main() }

func main() {
	fmt.Println("ready")
	bufio.NewReader(os.Stdin).ReadString('\n')
	outerGo()
}
