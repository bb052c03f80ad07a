package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/serve/socket"
	"github.com/diagpipe/diagpipe/internal/words"
)

const (
	defaultPrefix = "/debug/diag"
	// patience is how long a server may take over a small answer.
	patience  = 15 * time.Second
	maxAnswer = 32 << 20
)

// client talks to one server.
type client struct {
	env     *env
	http    *http.Client
	url     string         // of the server
	base    string         // its name, which has no token, so it may be shown
	private socket.Process // of a target pid:N
	address address
	token   string
	process event.Process
	started string // when the server was made
	// recording is "/sessions/ID" or "/captures/ID", if the URL named one.
	recording string
	// onlyPprof says that the server has net/http/pprof, at base, and not diagpipe.
	onlyPprof bool
	// onlyFindings says that a watch of it is for findings, and its profiles are neither shown nor kept.
	onlyFindings bool
}

// address is a URL as the user typed it, taken apart.
type address struct {
	origin, socket, token, recording string
	prefixes                         []string // where the server may be mounted, likeliest first
	// pprof is where net/http/pprof may be, and profile the route of it that the URL named, if any.
	// user is for that, if the URL has a password too.
	pprof, profile, user string
	// ip, if valid, is dialled in place of the origin's host.
	ip netip.Addr
	// pid, unless it is 0, names a process with a private socket.
	pid int
}

func (a address) pidName() string { return "pid:" + strconv.Itoa(a.pid) }

// isPID reports whether an argument names a process, as pid:N does.
func isPID(arg string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(arg)), "pid:")
}

// host returns ip as a URL writes it.
func (a address) host() string {
	if a.ip.Is6() {
		return "[" + a.ip.String() + "]"
	}
	return a.ip.String()
}

// label names the address among others, briefly and with no token.
func (a address) label() string {
	origin, _ := url.Parse(a.origin) // parseAddress made it
	label := cmp.Or(a.socket, origin.Host)
	if a.pid != 0 {
		label = a.pidName()
	}
	if a.ip.IsValid() {
		label = strings.TrimSuffix(a.host()+":"+origin.Port(), ":")
	}
	return label + strings.TrimSuffix(a.prefixes[0], defaultPrefix) + a.recording
}

var (
	barePort      = regexp.MustCompile(`^:?\d+(/|$)`)
	hostAndPort   = regexp.MustCompile(`^(localhost|[^/\\]*:\d+|\d+)(/|$)`)
	recordingPath = regexp.MustCompile(`^(.*)(/(?:sessions|captures)/[^/]+)(?:/(?:trace|events|requests|explain|diagnose|goroutines|descriptors))?$`)
)

// looksLikeURL tells a server from a file that does not exist.
func looksLikeURL(s string) bool {
	return strings.Contains(s, "://") || strings.HasPrefix(s, "unix:") || isPID(s) || hostAndPort.MatchString(s)
}

func parseAddress(text string) (address, error) {
	var a address
	text = strings.TrimSpace(text)
	if isPID(text) {
		number, path, _ := strings.Cut(text[len("pid:"):], "/")
		pid, err := strconv.ParseInt(strings.TrimSpace(number), 10, 32)
		if err != nil || pid <= 0 {
			return a, usagef("write a process as pid:1234, with a number that diagpipe ps lists")
		}
		a.pid, text = int(pid), "localhost"+defaultPrefix+"/"+path
	}
	if rest, ok := strings.CutPrefix(text, "unix:"); ok {
		file, path, _ := strings.Cut(strings.TrimPrefix(rest, "//"), ":")
		a.socket, text = file, "localhost"+path
	}
	if barePort.MatchString(text) {
		text = "localhost:" + strings.TrimPrefix(text, ":")
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		// The text is not repeated, since it may hold a token.
		return a, usagef("cannot read the server's URL: write one like localhost:8080, https://host/debug/diag or unix:/path.sock")
	}
	if host := u.Hostname(); host == "" || net.ParseIP(host).IsUnspecified() { // as servers print what they listen on
		u.Host = strings.TrimSuffix("localhost:"+u.Port(), ":")
	}
	password, _ := u.User.Password()
	a.origin, a.token = u.Scheme+"://"+u.Host, cmp.Or(password, u.User.Username())

	if password != "" {
		a.user = u.User.Username()
	}

	path := strings.TrimRight(u.EscapedPath(), "/")
	a.pprof = path + pprofPrefix
	if m := pprofPath.FindStringSubmatch(path); m != nil {
		a.pprof, a.profile, path = m[1], m[2], strings.TrimSuffix(strings.TrimSuffix(m[1], pprofPrefix), "/pprof")
	}
	if m := recordingPath.FindStringSubmatch(path); m != nil {
		path, a.recording = m[1], m[2]
	}
	switch before, _, ok := strings.Cut(path+"/", defaultPrefix+"/"); {
	case ok:
		a.prefixes = []string{before + defaultPrefix}
	case path == "":
		a.prefixes = []string{defaultPrefix, ""}
	default:
		a.prefixes = []string{path, path + defaultPrefix}
	}
	return a, nil
}

// connect finds the server that text names. It asks for /info first, so that
// nothing is ever posted to a route of the host's own.
func connect(e *env, text string) (*client, error) {
	a, err := parseAddress(text)
	if err != nil {
		return nil, err
	}
	return connectTo(e, a)
}

func connectTo(e *env, a address) (*client, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Second}
	if a.socket != "" {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", a.socket)
		}
	}
	if a.ip.IsValid() {
		transport.Proxy = nil // a proxy would choose the address itself
		transport.DialContext = func(ctx context.Context, network, hostPort string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(hostPort) // the transport made it
			return new(net.Dialer).DialContext(ctx, network, a.host()+":"+port)
		}
	}
	c := &client{env: e, address: a, token: cmp.Or(a.token, e.token), recording: a.recording, http: &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if a.pid != 0 {
		var err error
		if c.private, err = socket.Find(a.pid); err != nil {
			return nil, err
		}
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return c.private.Dial(ctx, "") }
	}
	var first error
	for _, prefix := range a.prefixes {
		c.url, c.base = a.origin+prefix, a.origin+prefix
		if a.pid != 0 {
			c.base = a.pidName()
		}
		var info struct {
			Process event.Process
			Started string
		}
		err := c.call(e.stop, http.MethodGet, "/info", nil, &info)
		if err == nil && info.Process.GoVersion != "" {
			c.process, c.started = info.Process, info.Started
			return c, nil
		}
		if err != nil && !errors.Is(err, errForeign) {
			return nil, err
		}
		first = cmp.Or(first, err, fmt.Errorf("%s/info %w", c.base, errForeign))
	}
	if a.recording == "" && a.pid == 0 {
		err := c.findPprof()
		if err == nil {
			return c, nil
		}
		first = fmt.Errorf("%w, and %w", first, err)
	}
	return nil, fmt.Errorf("%w; check the port, and add the prefix to the URL if it is not %s", first, defaultPrefix)
}

var errForeign = errors.New("did not answer as diagpipe does")

// describe names the server's process for a person.
func (c *client) describe() string { return words.Process(c.process) }

// describeAt adds where the server is, unless that is all that is known of it.
func (c *client) describeAt(where string) string {
	if c.onlyPprof {
		return c.describe()
	}
	return c.describe() + " at " + where
}

// isSame reports whether two clients, which may be nil, have found one server and one recording.
func (c *client) isSame(other *client) bool {
	return c != nil && other != nil && c.started != "" && c.started == other.started &&
		c.describe() == other.describe() && c.recording == other.recording
}

// locate returns the URL of a path, as this command takes it.
func (c *client) locate(path string) string {
	if c.address.socket != "" {
		return "unix:" + c.address.socket + ":" + strings.TrimPrefix(c.base, c.address.origin) + path
	}
	return c.base + path
}

// identify gives a request the token, and the pid that the server is known by here.
func (c *client) identify(req *http.Request) {
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	if c.address.pid != 0 {
		req.Header.Set(config.PIDHeader, strconv.Itoa(c.address.pid))
	}
}

// open sends a request, and returns the response if it is a success.
func (c *client) open(ctx context.Context, method, path string, params url.Values) (*http.Response, error) {
	if c.onlyPprof {
		return nil, fmt.Errorf("%s has only net/http/pprof, which serves diagnose, explain, goroutines, report, diff and collect; this needs diagpipe in the program", c.process.Host)
	}
	target := c.url + path
	if len(params) > 0 {
		target += "?" + params.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, method, target, nil)
	if err != nil {
		return nil, err
	}
	c.identify(req)
	resp, err := c.http.Do(req)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%s did not answer within %v", c.base, patience)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %w", c.base, cmp.Or(errors.Unwrap(err), err))
	}
	if resp.StatusCode/100 == 2 {
		return resp, nil
	}
	defer closeQuietly(resp.Body)
	return nil, c.refusal(resp, path)
}

// refusal turns an error response into its detail.
func (c *client) refusal(resp *http.Response, path string) error {
	var problem struct{ Detail string }
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
	if !strings.Contains(resp.Header.Get("Content-Type"), "problem+json") || json.Unmarshal(body, &problem) != nil || problem.Detail == "" {
		status := resp.Status
		if to := resp.Header.Get("Location"); to != "" {
			status += ", to " + to
		}
		return fmt.Errorf("%s%s %w (%s)", c.base, path, errForeign, status)
	}
	detail := strings.Join(strings.Fields(problem.Detail), " ")
	switch {
	case resp.StatusCode == http.StatusBadRequest:
		return usagef("%s", detail)
	case resp.StatusCode == http.StatusUnauthorized && c.token == "":
		return fmt.Errorf("%s (this command takes the token from DIAG_TOKEN)", detail)
	}
	return errors.New(detail)
}

// call makes a request whose answer is small JSON, which goes into reply unless that is nil.
func (c *client) call(ctx context.Context, method, path string, params url.Values, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	resp, err := c.open(ctx, method, path, params)
	if err != nil {
		return err
	}
	defer closeQuietly(resp.Body)
	if reply != nil && json.NewDecoder(io.LimitReader(resp.Body, maxAnswer)).Decode(reply) != nil {
		return fmt.Errorf("%s%s %w", c.base, path, errForeign)
	}
	return nil
}

// trace starts a session that lasts as long as its response. When stop ends, the
// server is asked to end the session, so the response still ends whole.
func (c *client) trace(stop context.Context, path string, params url.Values) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(c.env.abort)
	unhook := context.AfterFunc(stop, cancel) // until there is a session to stop
	resp, err := c.open(ctx, http.MethodGet, path, params)
	unhook()
	if err != nil {
		cancel()
		return nil, err
	}
	t := &traceBody{ReadCloser: resp.Body, cancel: cancel, done: make(chan struct{})}
	session := "/sessions/" + url.PathEscape(resp.Header.Get("X-Diag-Session"))
	go func() {
		defer close(t.done)
		_ = fault.Contain("stopping the session", func() {
			select {
			case <-ctx.Done():
			case <-stop.Done():
				if c.call(ctx, http.MethodPost, session+"/stop", nil, nil) != nil {
					// Either it has just ended, or a load balancer chose another server.
					select {
					case <-ctx.Done():
					case <-time.After(2 * time.Second):
						cancel()
					}
				}
			}
		})
	}()
	return t, nil
}

type traceBody struct {
	io.ReadCloser
	cancel func()
	done   chan struct{}
}

func (t *traceBody) Close() error {
	t.cancel()
	<-t.done
	return t.ReadCloser.Close()
}

// closeQuietly closes what was only read, or is being thrown away.
func closeQuietly(c io.Closer) { _ = c.Close() }
