//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/store/blackbox"
)

var (
	_ = register("blackbox/5k", blackBoxCost)
	_ = register("blackbox/kill", blackBoxLoss)
)

const blackBoxRate = 5000 // requests a second

// blackBoxCost loads its hosts at once, so that the machine's drift falls on all alike: one plain,
// one with the runtime's own recorders, one with a black box, and one with that of -beside.
func blackBoxCost() error {
	programs, remove, err := buildHosts("mortal")
	if err != nil {
		return err
	}
	defer remove()
	type kind struct {
		process *exec.Cmd
		box     bool
	}
	kinds := []kind{{exec.Command(programs[0]), false}, {exec.Command(programs[0], "-floor"), false}}
	for _, program := range programs {
		kinds = append(kinds, kind{exec.Command(program), true})
	}
	var hosts []*mortal
	for _, k := range kinds {
		host, err := startMortal(k.process, k.box)
		if err != nil {
			return err
		}
		defer host.remove()
		hosts = append(hosts, host)
	}
	time.Sleep(2 * time.Second) // starting is not staying on

	const rounds = 15
	cost := make([]series, len(hosts))
	var rate series
	box, sizes := hosts[2], map[string]int64{}
	began, before := time.Now(), box.written(sizes)
	for range rounds {
		cpu, requests := make([]float64, len(hosts)), make([]float64, len(hosts))
		for i, host := range hosts {
			cpu[i], requests[i] = host.cpu().Seconds(), float64(host.answered.Load())
		}
		start := time.Now()
		time.Sleep(scaled(time.Minute / rounds))
		for i, host := range hosts {
			cost[i] = append(cost[i], 100*blackBoxRate*(host.cpu().Seconds()-cpu[i])/(float64(host.answered.Load())-requests[i]))
		}
		rate = append(rate, (float64(box.answered.Load())-requests[2])/time.Since(start).Seconds())
		box.written(sizes)
	}
	report("requests served", rate.mean(), "a second", atLeast(0.95*blackBoxRate))
	report("CPU of the host alone", cost[0].mean(), "% of a core", noTarget)
	report("added by the runtime's flight recorder and profiler: the floor", addedTo(cost[0], cost[1]).mean(), "% of a core", noTarget)
	report("added by the black box", addedTo(cost[0], cost[2]).mean(), "% of a core", atMost(5))
	if *besideFlag != "" {
		report("added by the other checkout's black box", addedTo(cost[0], cost[3]).mean(), "% of a core", noTarget)
		report("  this one's, less that", addedTo(cost[3], cost[2]).mean(), "% of a core", atMost(0))
	}
	report("written", exactly(float64(box.written(sizes)-before)/time.Since(began).Minutes()/1e6), "MB a minute", atMost(40))
	return nil
}

// blackBoxLoss kills loaded hosts, at every phase of their writes.
func blackBoxLoss() error {
	programs, remove, err := buildHosts("mortal")
	if err != nil {
		return err
	}
	defer remove()
	var lost series
	for round := range 10 {
		host, err := startMortal(exec.Command(programs[0]), true)
		if err != nil {
			return err
		}
		defer host.remove()
		time.Sleep(time.Second + time.Duration(round)*23*time.Millisecond)
		killed := host.kill()
		last, err := host.lastRecorded()
		if err != nil {
			return err
		}
		lost = append(lost, killed.Sub(last).Seconds()*1e3)
	}
	report("most lost at a kill", exactly(lost.quantile(1)), "ms", atMost(250))
	return nil
}

// mortal is a host in a process of its own, under blackBoxRate requests a second.
type mortal struct {
	process  *exec.Cmd
	folder   string
	answered atomic.Int64
	clients  sync.WaitGroup
}

func startMortal(process *exec.Cmd, box bool) (*mortal, error) {
	folder, err := os.MkdirTemp("", "blackbox")
	if err != nil {
		return nil, err
	}
	m := &mortal{folder: folder, process: process}
	m.process.Stderr = os.Stderr
	if box {
		m.process.Env = append(os.Environ(), "DIAG_BLACKBOX="+folder)
	}
	m.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdout, err := m.process.StdoutPipe()
	if err := errors.Join(err, m.process.Start()); err != nil {
		return nil, err
	}
	addr, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return nil, err
	}
	const clients = 10
	began := time.Now()
	for c := range clients {
		conn, err := net.Dial("tcp", strings.TrimSpace(addr))
		if err != nil {
			return nil, err
		}
		m.clients.Go(func() {
			defer conn.Close()
			for n, answer := c, make([]byte, 512); ; n += clients {
				time.Sleep(time.Until(began.Add(time.Duration(n) * time.Second / blackBoxRate)))
				_, _ = fmt.Fprintf(conn, "GET /orders/%d HTTP/1.1\r\nHost: bench\r\n\r\n", n/clients)
				if _, err := conn.Read(answer); err != nil { // so short an answer comes in one piece
					return
				}
				m.answered.Add(1)
			}
		})
	}
	return m, nil
}

// cpu returns the time that the host has used.
func (m *mortal) cpu() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(int32(^m.process.Process.Pid<<3|2), &t) // the id that clock_getcpuclockid makes
	return time.Duration(t.Nano())
}

// written notes the size of each file in the folder, and returns the sum of all that it has seen.
func (m *mortal) written(sizes map[string]int64) (total int64) {
	paths, _ := filepath.Glob(filepath.Join(m.folder, "*", "*"))
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			sizes[path] = info.Size()
		}
	}
	for _, size := range sizes {
		total += size
	}
	return total
}

func (m *mortal) kill() time.Time {
	now := time.Now()
	_, _ = m.process.Process.Kill(), m.process.Wait()
	m.clients.Wait()
	return now
}

// lastRecorded returns when the last request on the disk ended.
func (m *mortal) lastRecorded() (last time.Time, err error) {
	runs, err := blackbox.Runs(m.folder, nil)
	if len(runs) != 1 {
		return last, errors.Join(err, errors.New("the host left no black box"))
	}
	defer runs[0].Close()
	_, err = event.Scan(context.Background(), runs[0], event.ReadOptions{}, func(r *event.Record) {
		if r.Schema.Role == event.RoleRequest {
			last = time.Unix(0, r.Time)
		}
	})
	return last, err
}

func (m *mortal) remove() {
	m.kill()
	runs, _ := os.ReadDir(m.folder)
	for _, run := range runs {
		_ = os.Remove(filepath.Join("/dev/shm", "diagpipe-"+run.Name())) // as the next start would
	}
	_ = os.RemoveAll(m.folder)
}
