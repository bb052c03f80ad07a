//go:build linux && (amd64 || arm64)

// Package earlier tests that hangs are found which began before anybody listened.
package earlier

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	// The host is built from this. Without it, "go test" would keep its result when that changes.
	_ "github.com/diagpipe/diagpipe/diag"
)

// scenes has, for each scene of the host, what its first hang must say. The healthy one has none.
var scenes = map[string]string{
	"jobs":           `\[critical\] stuck: main\.awaitReply .*main\.replies.* 12 jobs.*Consume`,
	"one-consumer":   `\[warning\] stuck: main\.awaitReplyOrEnd .*main\.replies.* 1 job `,
	"cannot-send":    `\[critical\] stuck: main\.\(\*mailer\)\.submit .*waits to send on.* 12 requests`,
	"worker-gone":    `\[critical\] stuck: main\.\(\*mailer\)\.send .*main\.mailer\.queue.* 12 lie unread.* 12 requests`,
	"worker-held-up": `\[critical\] stuck: main\.\(\*mailer\)\.work .*receive from main\.mailer\.queue.*read from 127\.0\.0\.1.* 12 requests`,
	"never-answered": `\[critical\] stuck: main\.\(\*mailer\)\.send .* 12 requests.*Nobody is left to send`,
	"healthy":        ``,

	"rows":         `\[critical\] pool: main\.scanFolder \S+ holds 3 connections.*main\.sizeOf.*own waiters.*read the rows to their end`,
	"plain-rows":   `\[critical\] pool: main\.scanFolder \S+ probably holds 3 connections.*own waiters`,
	"plain-tx":     `\[critical\] pool: main\.moveFolder \S+ probably holds 3 connections.*own waiters`,
	"leaked":       `\[critical\] pool: main\.refund .*took 3 connections.*never gave them back`,
	"plain-leaked": `\[critical\] pool: A pool has run dry`,
	"held":         `pool: main\.export .*has held`,
}

// everywhere has the scenes that are asked every question, and that also run beside more goroutines than are traced.
var everywhere = []string{"jobs", "worker-held-up", "rows", "healthy"}

var isHang = regexp.MustCompile(`^\w+ \[(critical|warning)\] (deadlock|stuck|pool|goroutine-leak):`)

func TestHangsThatBeganBeforeAnybodyAsked(t *testing.T) {
	host := filepath.Join(t.TempDir(), "host")
	if out, err := exec.Command("go", "build", "-o", host, "./testdata/host").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	// The hosts mostly wait, but many at once would starve each other of the CPU that a look takes.
	var all sync.WaitGroup
	defer all.Wait()
	turns := make(chan struct{}, 4)
	run := func(args ...string) {
		turns <- struct{}{}
		all.Go(func() {
			defer func() { <-turns }()
			check(t, scenes[args[0]], host, args...)
		})
	}
	for _, scene := range everywhere {
		run(scene, "0", "diagnose", "explain", "goroutines")
	}
	for scene := range scenes {
		if slices.Contains(everywhere, scene) {
			run(scene, "40000", "diagnose")
		} else {
			run(scene, "0", "diagnose")
		}
	}
}

func check(t *testing.T, want, host string, args ...string) {
	out, err := exec.CommandContext(t.Context(), host, args...).CombinedOutput()
	if t.Logf("%v\n%s", args, out); err != nil {
		t.Errorf("%v: %v", args, err)
	}
	if crowd := args[1] != "0"; strings.Contains(string(out), "execution trace was not taken") != crowd {
		t.Errorf("%v: the host must be too crowded to trace, or not", args)
	}
	for _, question := range args[2:] {
		first := ""
		for line := range strings.Lines(string(out)) {
			if first == "" && strings.HasPrefix(line, question) && isHang.MatchString(line) {
				first = line
			}
		}
		if want == "" && first != "" || !regexp.MustCompile(want).MatchString(first) {
			t.Errorf("%v: /%s finds %q, want %q", args[:2], question, first, want)
		}
	}
}
