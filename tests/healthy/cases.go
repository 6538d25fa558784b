// Go commands that appear hung and then succeed. The first argument selects the case.
package main

import (
	"context"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const duration = 8 * time.Second

func checkError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Go timers are in user space, so the kernel shows only futex and epoll waits.
func runMutexAsSemaphore() {
	var mutex sync.Mutex
	mutex.Lock()
	time.AfterFunc(duration, mutex.Unlock)
	mutex.Lock()
}

func runClockLoop() {
	for start := time.Now(); time.Since(start) < duration; {
	}
}

// With one processor, the timer fires only through asynchronous preemption.
func runPreemptedSpin() {
	runtime.GOMAXPROCS(1)
	var finished atomic.Bool
	time.AfterFunc(duration, func() { finished.Store(true) })
	for !finished.Load() {
	}
}

func runSelectDefaultLoop() {
	timeout := time.After(duration)
	for {
		select {
		case <-timeout:
			return
		default:
			runtime.Gosched()
		}
	}
}

func runLeakedGoroutines() {
	for index := 0; index < 20; index++ {
		go func() {
			runtime.LockOSThread()
			make(chan int) <- 1
		}()
	}
	time.Sleep(duration)
}

func runExitFromTimer() {
	time.AfterFunc(duration, func() { os.Exit(0) })
	select {}
}

func runReadDeadline() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	checkError(err)
	defer listener.Close()
	connection, err := net.Dial("tcp", listener.Addr().String())
	checkError(err)
	checkError(connection.SetReadDeadline(time.Now().Add(duration)))
	if _, err = io.ReadAll(connection); !os.IsTimeout(err) {
		log.Fatalf("expected a timeout, got %v", err)
	}
}

func runContextKillsChild() {
	timeoutContext, cancel := context.WithTimeout(context.Background(), duration)
	defer cancel()
	err := exec.CommandContext(timeoutContext, "sleep", "infinity").Run()
	if timeoutContext.Err() == nil {
		log.Fatalf("child exited before the timeout: %v", err)
	}
}

func runTickerRetryCount() {
	ticker := time.NewTicker(duration / 160)
	defer ticker.Stop()
	for attempt := 0; attempt < 160; attempt++ {
		<-ticker.C
		if _, err := os.Stat("optional"); err == nil {
			return
		}
	}
}

func main() {
	cases := map[string]func(){
		"mutex_as_semaphore":  runMutexAsSemaphore,
		"clock_loop":          runClockLoop,
		"preempted_spin":      runPreemptedSpin,
		"select_default_loop": runSelectDefaultLoop,
		"leaked_goroutines":   runLeakedGoroutines,
		"exit_from_timer":     runExitFromTimer,
		"read_deadline":       runReadDeadline,
		"context_kills_child": runContextKillsChild,
		"ticker_retry_count":  runTickerRetryCount,
	}
	if len(os.Args) != 2 || cases[os.Args[1]] == nil {
		log.Fatalf("usage: %s CASE", os.Args[0])
	}
	cases[os.Args[1]]()
}
