package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/diagpipe/diagpipe/cmd/diagpipe/internal/foreign"
	"github.com/diagpipe/diagpipe/internal/secret"
)

const pprofPrefix = "/debug/pprof"

// pprofPath matches the URL of net/http/pprof's index, or of one of its routes.
var pprofPath = regexp.MustCompile(`^(.*/pprof)(?:/([a-z]*))?$`)

// findPprof makes c the client of net/http/pprof, or says why the address does not have that. It goes
// by what only those handlers answer, since many servers answer any path.
func (c *client) findPprof() error {
	c.base = c.address.origin + c.address.pprof
	ctx, cancel := context.WithTimeout(c.env.stop, patience)
	defer cancel()
	index, err := c.readPprof(ctx, "")
	if c.onlyPprof = bytes.Contains(index, []byte("Types of profiles available")); !c.onlyPprof {
		for _, route := range []string{"goroutine", "heap"} { // a host may register single routes
			if data, err := c.readPprof(ctx, route); err == nil && unpackProfile(data) != nil {
				c.onlyPprof = true
				break
			}
		}
	}
	if !c.onlyPprof {
		return cmp.Or(err, fmt.Errorf("%s/ is not net/http/pprof", c.address.pprof))
	}
	origin, _ := url.Parse(c.address.origin) // parseAddress made it
	c.process.Host = cmp.Or(c.address.socket, origin.Host)
	// The arguments may hold secrets, and a page that is no command line has line breaks.
	if line, err := c.readPprof(ctx, "cmdline"); err == nil {
		if program, _, _ := strings.Cut(string(line), "\x00"); program != "" && len(program) < 4096 && !strings.ContainsAny(program, "<{\n") {
			c.process.Name = secret.Text(path.Base(strings.ReplaceAll(program, `\`, "/")))
		}
	}
	return nil
}

// errWriteTimeout is how Go 1.22 refuses to take longer than the server's WriteTimeout. Later releases extend that.
var errWriteTimeout = errors.New("the server's WriteTimeout is too short")

// openPprof asks one of net/http/pprof's routes.
func (c *client) openPprof(ctx context.Context, route string) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base+"/"+route, nil)
	if err != nil {
		return nil, err
	}
	if c.identify(req); c.address.user != "" {
		req.SetBasicAuth(c.address.user, c.token)
	}
	resp, err := c.http.Do(req)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, errors.New("the server did not answer in time")
	} else if errors.Is(err, io.EOF) {
		return nil, errors.New("the server closed the connection, as it does at its WriteTimeout; try fewer --seconds")
	} else if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer closeQuietly(resp.Body)
	text, _ := io.ReadAll(io.LimitReader(resp.Body, 200))
	switch {
	case resp.Header.Get("X-Go-Pprof") == "" || resp.StatusCode == http.StatusNotFound:
		name, _, _ := strings.Cut(route, "?")
		return nil, fmt.Errorf("%s/%s answered %s", c.address.pprof, name, resp.Status)
	case bytes.Contains(text, []byte("WriteTimeout")):
		return nil, errWriteTimeout
	}
	return nil, fmt.Errorf("the server said %q", secret.Text(string(bytes.TrimSpace(text))))
}

func (c *client) readPprof(ctx context.Context, route string) ([]byte, error) {
	body, err := c.openPprof(ctx, route)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(body)
	return io.ReadAll(io.LimitReader(body, maxAnswer))
}

// unpackProfile returns nil for an answer that is no profile.
func unpackProfile(packed []byte) *foreign.Profile {
	data, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil
	}
	p, _ := foreign.ReadProfile(data)
	return p
}
