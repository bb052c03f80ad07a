// Command diagpipe records, watches and converts what a program with diag.Mount
// reports. Run "diagpipe help" for its commands.
//
// Results go to standard output, and progress, notes and errors to standard
// error. Whatever a server or a file says passes through package terminal, or
// words.Printable, before it is shown.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/terminal"
	"github.com/diagpipe/diagpipe/internal/words"
)

// command is one entry of the command table.
type command struct {
	name     string
	args     string // the arguments, as usage shows them
	summary  string
	details  string
	examples []string
	// setUp declares the flags, and returns what runs once they are parsed.
	setUp func(*flags) func(e *env, args []string) error
}

var commands = []*command{
	diagnoseCommand,
	explainCommand,
	heapCommand,
	goroutinesCommand,
	descriptorsCommand,
	reportCommand,
	diffCommand,
	viewCommand,
	collectCommand,
	tailCommand,
	countersCommand,
	sessionsCommand,
	psCommand,
	convertCommand,
}

// env is the world that a command runs in.
type env struct {
	// stop ends at the first Ctrl-C, which asks for a whole result now. abort ends
	// at the second, which does not wait for the server.
	stop, abort    context.Context
	stdin          io.Reader
	stdout, stderr io.Writer
	token          string
	// lookUp returns the addresses of a host name.
	lookUp func(ctx context.Context, network, host string) ([]netip.Addr, error)
	// source is the value of --source.
	source string
}

// The exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// usageError is a mistake in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	stop, stopNow := context.WithCancel(context.Background())
	abort, abortNow := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		<-signals
		stopNow()
		<-signals
		abortNow()
		signal.Stop(signals) // a third kills
	}()
	os.Exit(run(&env{stop, abort, os.Stdin, os.Stdout, os.Stderr, strings.TrimSpace(os.Getenv("DIAG_TOKEN")), net.DefaultResolver.LookupNetIP, ""}, os.Args[1:]))
}

func run(e *env, args []string) int {
	if len(args) == 0 {
		_, _ = io.WriteString(e.stderr, overview())
		return exitUsage
	}
	err := dispatch(e, args[0], args[1:])
	if err == nil {
		return 0
	}
	if errors.Is(err, context.Canceled) {
		e.say("diagpipe: interrupted")
		return exitInterrupted
	}
	e.say("diagpipe: %v", err)
	if errors.As(err, new(usageError)) {
		return exitUsage
	}
	return exitFailed
}

func dispatch(e *env, name string, args []string) error {
	switch strings.TrimLeft(name, "-") {
	case "help", "h", "?":
		if len(args) == 0 {
			return e.print(overview())
		}
		name, args = args[0], []string{"--help"}
	case "version":
		version := "unknown"
		if build, ok := debug.ReadBuildInfo(); ok {
			version = build.Main.Version + " " + build.GoVersion
		}
		return e.print("diagpipe " + version + "\n")
	}
	var names []string
	for _, c := range commands {
		names = append(names, c.name)
		if c.name != name {
			continue
		}
		f := &flags{}
		action := c.setUp(f)
		args, err := f.parse(args)
		if errors.Is(err, errHelp) {
			return e.print(c.help(f))
		}
		if err != nil {
			return usagef("%w (see diagpipe %s --help)", err, name)
		}
		e.source = f.source
		return action(e, args)
	}
	return usageError{parse.Unknown("command", name, names)}
}

func overview() string {
	text := "diagpipe records, watches and converts what a Go program with diag.Mount reports.\n\nUsage: diagpipe COMMAND [arguments and flags, in any order]\n\n"
	for _, c := range commands {
		text += fmt.Sprintf("  %-11s %s\n", c.name, c.summary)
	}
	return text + `
A URL may be short: 8080, :8080, host:8080, https://host/prefix or unix:/path.sock.
pid:1234 is a process that diagpipe ps lists. A server may have only net/http/pprof.
A file is a recording, a goroutine dump, an execution trace or a pprof profile; - is standard input.
DIAG_TOKEN holds the server's token, if it has one.
Exit codes: 0 done, 1 failed, 2 a mistake in the command, 130 interrupted with no result.

Run "diagpipe COMMAND --help" for flags and examples.
`
}

func (c *command) help(f *flags) string {
	text := fmt.Sprintf("Usage: diagpipe %s %s [flags]\n\n%s.\n%s\n\nFlags:\n%s\nExamples:\n", c.name, c.args, c.summary, c.details, f.help())
	for _, example := range c.examples {
		text += "  diagpipe " + strings.TrimSpace(c.name+" "+example) + "\n"
	}
	return text
}

// print writes a result.
func (e *env) print(text string) error {
	_, err := e.stdout.Write(terminal.Escape([]byte(text)))
	return err
}

// say writes one line to standard error.
func (e *env) say(format string, args ...any) {
	_, _ = fmt.Fprintln(e.stderr, words.Printable(fmt.Sprintf(format, args...)))
}

// oneArg returns the only argument, which what describes.
func oneArg(args []string, what string) (string, error) {
	switch len(args) {
	case 0:
		return "", usagef("missing %s", what)
	case 1:
		return args[0], nil
	}
	return "", usagef("expected only %s, but got %d arguments; quote a flag's value if it holds spaces", what, len(args))
}

// isTerminal reports whether a person is at this stream.
func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	if err != nil || info.Mode()&os.ModeCharDevice == 0 {
		return false
	}
	null, err := os.Stat(os.DevNull)
	return err != nil || !os.SameFile(info, null)
}

// canRedraw reports whether the stream is a terminal that moves its cursor.
func canRedraw(stream any) bool { return isTerminal(stream) && os.Getenv("TERM") != "dumb" }
