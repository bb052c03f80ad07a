package peer

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The tests run this binary again as a service, a client or a forwarder. A client sends a line,
// and the service answers with its verdict, or with "ok".

const programVariable = "PEER_TEST_PROGRAM"

func TestMain(m *testing.M) {
	words := strings.Fields(os.Getenv(programVariable))
	if len(words) == 0 {
		os.Exit(m.Run())
	}
	time.AfterFunc(time.Minute, func() { os.Exit(1) })
	map[string]func([]string){"service": runService, "viewer": runService, "client": runClient, "forwarder": runForwarder}[words[0]](words)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func networkOf(address string) string {
	if strings.HasPrefix(address, "@") {
		return "unix"
	}
	return "tcp"
}

func dial(address string) net.Conn { return must(net.Dial(networkOf(address), address)) }

func program(words ...string) *exec.Cmd {
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", programVariable+"="+strings.Join(words, " "))
	cmd.Stderr = os.Stderr
	return cmd
}

// start runs a program until the test ends, and returns the address that it prints.
func start(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	out := must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil && cmd.SysProcAttr != nil {
		t.Skip("no namespaces here:", err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return strings.TrimSpace(must(bufio.NewReader(out).ReadString('\n')))
}

func output(cmd *exec.Cmd) string { return strings.TrimSpace(string(must(cmd.Output()))) }

func ask(conn net.Conn, line string) string {
	must(fmt.Fprintln(conn, line))
	return strings.TrimSpace(must(bufio.NewReader(conn).ReadString('\n')))
}

func askOnce(address, line string) string {
	conn := dial(address)
	defer func() { _ = conn.Close() }()
	return ask(conn, line)
}

func verdictOn(c *Checker, conn net.Conn) error {
	if conn.LocalAddr().Network() == "unix" {
		return c.Unix(conn.LocalAddr().String())
	}
	return c.TCP(context.Background(), netip.MustParseAddrPort(conn.RemoteAddr().String()), netip.MustParseAddrPort(conn.LocalAddr().String()))
}

func text(verdict error) string {
	if verdict == nil {
		return "ok"
	}
	return verdict.Error()
}

// runService takes "ADDRESS [mount]". Some lines have it make a call of its own, and pass the answer on.
func runService(words []string) {
	if len(words) > 2 && syscall.Mount("proc", "/proc", "proc", 0, "") != nil {
		fmt.Println() // the test is skipped
		return
	}
	checker := &Checker{AllowChildren: words[0] == "viewer"}
	listener := must(net.Listen(networkOf(words[1]), words[1]))
	own := listener.Addr().String()
	fmt.Println(own)
	var kept []net.Conn
	answer := func(conn net.Conn, line string) string {
		switch command, address, _ := strings.Cut(line, " "); command {
		case "self":
			return askOnce(own, "")
		case "child":
			return output(program("client", own))
		case "grandchild", "orphan":
			cmd := program("client", own)
			script := map[string]string{"grandchild": `"$0"; true`, "orphan": `(while kill -0 $$; do :; done 2>&-; exec "$0") &`}[command]
			cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", script, cmd.Path}
			return output(cmd)
		case "dial":
			kept = append(kept, dial(address))
			return "ok"
		}
		return text(verdictOn(checker, conn))
	}
	for {
		conn := must(listener.Accept())
		go func() {
			defer func() { _ = conn.Close() }()
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				_, _ = fmt.Fprintln(conn, answer(conn, lines.Text()))
			}
		}()
	}
}

// runClient takes "ADDRESS [HABIT]…", and prints the answer.
func runClient(words []string) {
	var kept []io.Closer
	for _, habit := range words[2:] {
		switch habit, address, _ := strings.Cut(habit, "="); habit {
		case "asks":
			conn := dial(address)
			ask(conn, "dial "+address)
			kept = append(kept, conn)
		case "listens":
			kept = append(kept, must(net.Listen(networkOf(address), address)))
		case "hoards":
			for range 4 * fewDescriptors {
				must(syscall.Dup(0))
			}
			must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0))
			kept = append(kept, must(net.ListenPacket("udp", "127.0.0.1:0")))
		}
	}
	fmt.Println(askOnce(words[1], ""))
	for _, c := range kept {
		_ = c.Close()
	}
}

// runForwarder takes "HOW FROM TO", and passes one connection on.
func runForwarder(words []string) {
	how, from, to := words[1], words[2], words[3]
	if how == "dialling" {
		in := dial(from)
		fmt.Println(from)
		forward(in, to)
		return
	}
	listener := must(net.Listen(networkOf(from), from))
	fmt.Println(listener.Addr())
	in := must(listener.Accept())
	switch how {
	case "closing":
		_ = listener.Close()
	case "forking": // as inetd does. The child rewrites the request, so that no count of bytes gives it away.
		cmd := program("client", to)
		cmd.Stdout = must(in.(*net.TCPConn).File())
		_ = cmd.Run()
		_, _ = io.Copy(io.Discard, in)
		return
	}
	forward(in, to)
	_ = listener.Close()
}

func forward(in net.Conn, to string) {
	out := dial(to)
	go io.Copy(in, out) //nolint:errcheck // it ends with the connection
	_, _ = io.Copy(out, in)
	_, _ = in.Close(), out.Close()
}
