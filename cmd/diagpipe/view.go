package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	diaghttp "github.com/diagpipe/diagpipe/diag/http"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/serve/peer"
	"github.com/diagpipe/diagpipe/internal/store/fileset"
)

var viewCommand = &command{
	name:    "view",
	args:    "FILE… | FOLDER | pid:N",
	summary: "Open the dashboard of recordings, or of a process that has no port",
	details: `FOLDER is a capture folder or a black box's folder, and pid:N a process that diagpipe ps lists.
The first line of output is the address.
It listens on loopback, lets in only you and whoever has the token that it prints (or only whoever
has DIAG_TOKEN, if that is set), never changes a file, and runs until Ctrl-C.`,
	examples: []string{"trace.nettrace", "pid:1234", "before.nettrace after.nettrace", "/var/lib/shop/blackbox --addr 7070 --no-browser"},
	setUp: func(f *flags) func(*env, []string) error {
		addr, noBrowser := "127.0.0.1:0", false
		f.add("addr ADDRESS", "a port, or a loopback address and a port (default: any free port)", into(&addr, loopbackAddress))
		f.add("no-browser", "do not open a browser", into(&noBrowser, parse.Bool))
		f.sourceFlag()
		return func(e *env, args []string) error { return view(e, args, addr, !noBrowser) }
	},
}

// softMemory is what the collector keeps the viewer within, and the reading of a large trace.
// The limit on the viewer's tables comes to about 144 MiB of that.
const softMemory = 240 << 20

func view(e *env, paths []string, addr string, browse bool) error {
	if len(paths) == 0 {
		return usagef("missing the files, the folder or the pid:N to show")
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(softMemory))
	}
	cfg := config.Server{Prefix: defaultPrefix, Token: e.token, HasToken: e.token != "", FallbackToken: rand.Text(), MemoryLimit: 256 << 20}
	if len(paths) == 1 && isPID(paths[0]) && !isFile(paths[0]) {
		viewer, err := newLiveViewer(e, cfg, paths[0])
		if err != nil {
			return err
		}
		return serveView(e, cfg, viewer, addr, browse)
	}
	viewer, err := diaghttp.NewViewer(cfg, func(set *fileset.Set) error {
		for _, path := range paths {
			if !isFile(path) {
				return usagef("view shows files, or one pid:N; a server has its dashboard at its own URL, and diagpipe collect saves a recording of it")
			}
			if err := addFiles(e, set, path); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer closeQuietly(viewer)
	return serveView(e, cfg, viewer, addr, browse)
}

// serveView serves a dashboard whose guard has cfg, until the command is stopped.
func serveView(e *env, cfg config.Server, viewer http.Handler, addr string, browse bool) error {
	listener, err := new(net.ListenConfig).Listen(e.stop, "tcp", addr)
	if err != nil {
		return fmt.Errorf("%w; choose another port with --addr", err)
	}
	defer closeQuietly(listener)
	page := "http://" + listener.Addr().String() + "/"
	withToken := strings.Replace(page, "//", "//:"+cfg.FallbackToken+"@", 1)
	// Other users can read a browser's command line, so the token goes there only where it is needed.
	if !cfg.HasToken && !peer.SeesWholeMachine() {
		page = withToken
	}
	if err := e.print(page + "\n"); err != nil {
		return err
	}
	if cfg.HasToken {
		e.say("DIAG_TOKEN is set, so log in with it as the password.")
	} else if page != withToken {
		e.say("Through a tunnel or from a container, open %s", withToken)
	}
	e.say("Press Ctrl-C to stop.")
	if browse {
		if err := openBrowser(page); err != nil {
			e.say("Cannot start a browser (%v), so open the address yourself.", err)
		}
	}

	server := &http.Server{Handler: viewer, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(e.stop, func() { closeQuietly(server) })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// loopbackAddress reads --addr. With no host it means loopback, as in every other command.
func loopbackAddress(text string) (string, error) {
	text = strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(text), "http://"), "/")
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	if host == "" || strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	addr, parseErr := netip.ParseAddrPort(net.JoinHostPort(host, port))
	if err != nil || parseErr != nil {
		return "", errors.New("write a port, or a loopback address and a port, as in 7070 or 127.0.0.1:7070")
	}
	if !addr.Addr().IsLoopback() {
		return "", fmt.Errorf("%s is not a loopback address, and recordings can hold secrets; reach it from elsewhere through a tunnel, such as ssh -L", host)
	}
	return addr.String(), nil
}

func openBrowser(page string) error {
	words := []string{"xdg-open", page}
	switch runtime.GOOS {
	case "darwin":
		words[0] = "open"
	case "windows":
		words = []string{"rundll32", "url.dll,FileProtocolHandler", page}
	}
	cmd := exec.Command(words[0], words[1:]...) //nolint:noctx // the browser outlives this command
	if err := cmd.Start(); err != nil {
		return err
	}
	return cmd.Process.Release()
}
