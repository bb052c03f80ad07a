//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/store/blackbox"
)

var _ = register("blackbox/5k", blackBoxCost)

const blackBoxRate = 5000 // requests a second

func serveUntilKilled() error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders/{id}", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok")) })
	diag.Mount(mux) // DIAG_BLACKBOX switches the black box on
	fmt.Println(httptest.NewServer(diag.Middleware(mux)).URL)
	select {}
}

// mortalRun is what one life of the host took.
type mortalRun struct {
	cpu       time.Duration
	requests  int
	diskBytes int64
	lost      time.Duration // from the last request on the disk to the kill
}

// blackBoxCost loads a host of its own over real connections, with and without a black box, and kills it.
func blackBoxCost() error {
	if os.Getenv("BENCH_MORTAL") != "" { // the host is this case again
		return serveUntilKilled()
	}
	d := scaled(6 * time.Second)
	var extra, disk, lost, rate series
	for round := range 5 {
		off, err := liveAndDie(d, false)
		if err != nil {
			return err
		}
		on, err := liveAndDie(d+time.Duration(round)*20*time.Millisecond, true) // so that kills fall at every phase of the writes
		if err != nil {
			return err
		}
		perRequest := on.cpu.Seconds()/float64(on.requests) - off.cpu.Seconds()/float64(off.requests)
		extra = append(extra, 100*perRequest*blackBoxRate)
		disk = append(disk, float64(on.diskBytes)/d.Minutes()/1e6)
		lost, rate = append(lost, on.lost.Seconds()*1e3), append(rate, float64(on.requests)/d.Seconds())
	}
	report("requests served", rate.mean(), "a second", atLeast(0.95*blackBoxRate))
	report("CPU for the black box", extra.mean(), "% of a core", atMost(5))
	report("written", disk.mean(), "MB a minute", atMost(40))
	report("most lost at a kill", exactly(lost.quantile(1)), "ms", atMost(250))
	return nil
}

func liveAndDie(d time.Duration, withBox bool) (run mortalRun, err error) {
	folder, err := os.MkdirTemp("", "blackbox")
	if err != nil {
		return run, err
	}
	defer os.RemoveAll(folder)
	host := exec.Command("/proc/self/exe", "-case", "blackbox/5k")
	if host.Env, host.Stderr = append(os.Environ(), "BENCH_MORTAL=1"), os.Stderr; withBox {
		host.Env = append(host.Env, "DIAG_BLACKBOX="+folder)
	}
	host.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdout, err := host.StdoutPipe()
	if err == nil {
		err = host.Start()
	}
	if err != nil {
		return run, err
	}
	url, err := bufio.NewReader(stdout).ReadString('\n')
	if err == nil {
		run.requests, err = loadEvenly(strings.TrimSpace(url), d)
	}
	killed := time.Now()
	_, _ = host.Process.Kill(), host.Wait()
	if run.cpu = host.ProcessState.UserTime() + host.ProcessState.SystemTime(); err != nil || !withBox {
		return run, err
	}

	runs, err := blackbox.Runs(folder, nil)
	if len(runs) != 1 {
		return run, errors.Join(err, errors.New("the host left no black box"))
	}
	defer runs[0].Close()
	defer os.Remove(filepath.Join("/dev/shm", "diagpipe-"+runs[0].ID)) // as the next start would
	run.diskBytes = runs[0].Bytes
	_, err = event.Scan(context.Background(), runs[0], event.ReadOptions{}, func(r *event.Record) {
		if r.Schema.Role == event.RoleRequest {
			run.lost = killed.Sub(time.Unix(0, r.Time))
		}
	})
	return run, err
}

// loadEvenly sends blackBoxRate requests a second, and returns how many were answered.
func loadEvenly(url string, d time.Duration) (answered int, err error) {
	const clients = 10
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	defer client.CloseIdleConnections()
	counts, failures := make([]int, clients), make(chan error)
	began := time.Now()
	for c := range clients {
		go func() {
			for ; time.Since(began) < d; counts[c]++ {
				time.Sleep(time.Until(began.Add(time.Duration(counts[c]*clients+c) * time.Second / blackBoxRate)))
				response, err := client.Get(url + "/orders/" + strconv.Itoa(counts[c]))
				if err != nil {
					failures <- err
					return
				}
				_, _ = response.Body.Read(make([]byte, 16)) // to its end, so that the connection is kept
				_ = response.Body.Close()
			}
			failures <- nil
		}()
	}
	for range clients {
		err = errors.Join(err, <-failures)
	}
	for _, n := range counts {
		answered += n
	}
	return answered, err
}
