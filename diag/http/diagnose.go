package diaghttp

import (
	"net/http"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/diagnose"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/provider/gogoroutines"
	"github.com/diagpipe/diagpipe/internal/provider/goheap"
	"github.com/diagpipe/diagpipe/internal/provider/gosched"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

func diagnoseRoutes() []route {
	return append(onRecordings(route{
		method: http.MethodGet, path: "/diagnose", summary: "What is wrong in the recording, worst first.",
		params:  append(rangeParams(), answerFormatParam("text")),
		returns: diagnose.Report{}, produces: []string{plainText}, handle: serveRecordedDiagnosis,
	}), route{
		method: http.MethodGet, path: "/diagnose", summary: "Watch for a while, then say what is wrong, worst first.",
		params:  []param{watchParam("10"), answerFormatParam("text")},
		returns: diagnose.Report{}, produces: []string{plainText}, handle: serveDiagnosis,
	})
}

func serveRecordedDiagnosis(c *call) error {
	src, span, err := c.recordedRange()
	if err != nil {
		return err
	}
	return c.diagnose(src, diagnose.Options{Range: span})
}

func serveDiagnosis(c *call) error {
	d, err := c.watchTime()
	if err != nil {
		return err
	}
	filters, err := parse.Merge(slices.Concat(explainFilters(), []pipe.Filter{
		{Name: "go.runtime", Arguments: every(d, 40)},
		{Name: goheap.Name, Arguments: every(d, 20)},
		{Name: gogoroutines.Name, Arguments: every(d, 20)},
	}))
	if err != nil {
		return err
	}
	if gosched.IsCrowded() { // tracing it would take collections
		filters = slices.DeleteFunc(filters, func(f pipe.Filter) bool { return f.Name == gotrace.Provider })
	}
	src, err := c.recordToAnalyze(session.Config{Kind: "diagnose", Filters: filters, Duration: d})
	if err != nil {
		return err
	}
	return c.diagnose(src, diagnose.Options{EarlierDeath: c.server.earlierDeath()})
}

func (c *call) diagnose(src *source, o diagnose.Options) error {
	in, err := c.explainable(src)
	if err != nil {
		return err
	}
	o.Target = c.target()
	return c.answer(diagnose.Diagnose(c.ctx, in, o))
}

// target returns the addresses for the commands in findings. They are those that the
// request came to, which behind a proxy that rewrites paths may not be the client's.
func (c *call) target() diagnose.Target {
	scheme := "http://"
	if c.r.TLS != nil {
		scheme = "https://"
	}
	asked := scheme + c.r.Host + strings.TrimSuffix(c.sentPath(), "/")
	return diagnose.Target{
		URL: strings.TrimSuffix(asked, "/diagnose"), Server: strings.TrimSuffix(asked, c.path),
		Token: c.r.Header.Get("Authorization") != "",
	}
}
