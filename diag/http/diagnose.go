package diaghttp

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/serve/question"
)

func diagnoseRoutes() []route {
	return append(onRecordings(route{
		method: http.MethodGet, path: "/diagnose", summary: "What is wrong in the recording, worst first.",
		params:  append(rangeParams(), answerFormatParam("text")),
		returns: render.Diagnosis{}, produces: []string{plainText}, handle: serveRecordedDiagnosis,
	}), route{
		method: http.MethodGet, path: "/diagnose", summary: "Watch for a while, then say what is wrong, worst first.",
		params:  []param{watchParam("10"), answerFormatParam("text")},
		returns: render.Diagnosis{}, produces: []string{plainText}, handle: serveDiagnosis,
	})
}

func serveRecordedDiagnosis(c *call) error {
	src, span, err := c.recordedRange()
	if err != nil {
		return err
	}
	return c.diagnose(src, span)
}

func serveDiagnosis(c *call) error {
	d, err := c.watchTime()
	if err != nil {
		return err
	}
	src, err := c.recordToAnalyze(question.Diagnose(d))
	if err != nil {
		return err
	}
	return c.diagnose(src, event.Range{})
}

func (c *call) diagnose(src *source, span event.Range) error {
	in, err := c.explainable(src)
	if err != nil {
		return err
	}
	target := c.target()
	if in.Hurried = target.IsLive(); in.Hurried || src.running {
		in.EarlierDeath = c.server.earlierDeath()
	}
	return c.answer(analysis.Diagnose(c.ctx, in, span, target))
}

// target returns the addresses for the commands in findings. They are those that the
// request came to, which behind a proxy that rewrites paths may not be the client's.
func (c *call) target() render.Target {
	scheme := "http://"
	if c.r.TLS != nil {
		scheme = "https://"
	}
	asked := scheme + c.r.Host + strings.TrimSuffix(c.sentPath(), "/")
	// In a container the process has another pid than its caller knows it by.
	if pid, err := strconv.ParseUint(c.r.Header.Get(config.PIDHeader), 10, 32); err == nil {
		asked = fmt.Sprintf("pid:%d%s", pid, c.path)
	}
	target := render.Target{
		URL: strings.TrimSuffix(asked, "/diagnose"), Server: strings.TrimSuffix(asked, c.path),
		Token: c.r.Header.Get("Authorization") != "",
	}
	if local, ok := c.r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr); ok && isLocalHost(c.r.Host) && forwardingHeader(c.r.Header) == "" {
		target.Socket = local.Name
	}
	return target
}
