package diaghttp

import (
	"net/http"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/diagnose"
	"github.com/diagpipe/diagpipe/internal/serve/question"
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
	src, err := c.recordToAnalyze(question.Diagnose(d))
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
