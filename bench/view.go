//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

var _ = register("view/large-file", benchView)

// benchView opens a 1 GB recording in diagpipe view, and asks what the dashboard's Overview
// asks, all at once. The first view is drawn from the outline as it arrives.
func benchView() error {
	dir, err := os.MkdirTemp("", "diagpipe-bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	command, file := filepath.Join(dir, "diagpipe"), filepath.Join(dir, "large.nettrace")
	if err := goBuild("-o", command, "github.com/diagpipe/diagpipe/cmd/diagpipe"); err != nil {
		return err
	}
	if err := writeBusyRecording(file, int64(1e9**scaleFlag)); err != nil {
		return err
	}

	cmd := exec.Command(command, "view", file, "--no-browser")
	cmd.Env = []string{} // with no token
	out, err := cmd.StdoutPipe()
	start := time.Now()
	if err := errors.Join(err, cmd.Start()); err != nil {
		return err
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	address, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		return err
	}
	ask := func(path string, read func(io.Reader) error) error {
		resp, err := http.Get(strings.TrimSpace(address) + "captures/large" + path) //nolint:noctx // the viewer is killed at the end
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		if resp.StatusCode != http.StatusOK {
			problem, _ := io.ReadAll(resp.Body)
			return fmt.Errorf("%s: %s", path, problem)
		}
		return read(resp.Body)
	}
	var span struct{ From, To time.Time }
	if err := ask("", func(r io.Reader) error { return json.NewDecoder(r).Decode(&span) }); err != nil {
		return err
	}
	report("until the file is listed with its span", exactly(time.Since(start).Seconds()), "s", noTarget)

	paths := []string{fmt.Sprint("/events?step=", span.To.Sub(span.From)/1000), "/diagnose", "/trace?format=flame", "/requests"}
	first, last, errs := make([]float64, len(paths)), make([]float64, len(paths)), make([]error, len(paths))
	var wg sync.WaitGroup
	for i, path := range paths {
		wg.Go(func() {
			errs[i] = ask(path, func(r io.Reader) error {
				_, firstErr := io.CopyN(io.Discard, r, 1)
				first[i] = time.Since(start).Seconds()
				_, err := io.Copy(io.Discard, r)
				last[i] = time.Since(start).Seconds()
				return errors.Join(firstErr, err)
			})
		})
	}
	wg.Wait()
	report("until the outline begins", exactly(first[0]), "s", atMost(10))
	for i, name := range []string{"outline", "diagnosis", "flame graph", "list of requests"} {
		report("until the "+name+" is whole", exactly(last[i]), "s", noTarget)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	if peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status); peak != nil {
		kib, _ := strconv.ParseFloat(string(peak[1]), 64)
		report("peak memory", exactly(kib*1024/1e6), "MB", atMost(300))
	}
	return errors.Join(append(errs, err)...)
}
