package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
)

var diagnoseCommand = &command{
	name: "diagnose", args: "TARGET…", summary: "Say what is wrong, worst first",
	details: "A target is the URL of a server, a session or a capture; a recording, a goroutine dump or a log\n" +
		"that has one, an execution trace or a profile, as a file or -; or a black box's folder, whose\n" +
		"latest death is then diagnosed. Several are asked at once:\n" +
		"what they share is said once, and a host that differs is named.",
	examples: []string{"localhost:8080", "localhost:6060/debug/pprof", "/var/lib/shop/blackbox", "trace.nettrace --last 30s", "ci.log --source .", "web-1:8080 web-2:8080", "shop.internal:8080 --allAddresses"},
	setUp: func(f *flags) func(*env, []string) error {
		q, all := f.questionFlags("10"), f.allAddressesFlag()
		return func(e *env, args []string) error {
			ts, err := q.open(e, args, *all)
			if err != nil {
				return err
			}
			defer ts.close()
			return diagnoseTargets(e, ts, q)
		}
	},
}

func diagnoseTargets(e *env, ts targets, q *question) error {
	ts.announce(e, q.watch)
	if t := ts[0]; len(ts) == 1 && t.answers() {
		return t.client.relay("/diagnose", q.params(t, q.format))
	}
	hosts := make([]render.Diagnosed, len(ts))
	ts.each(func(i int, t *target) (err error) {
		if t.answers() {
			hosts[i].Report, err = t.askDiagnosis(e, q)
			return err
		}
		again := when(t.path == "-", "", t.path) // standard input cannot be read twice
		if t.client != nil {
			t.client.onlyFindings = true
			if t.recording, err = t.client.watchPprof(e.stop, pprofProviders, q.watch); err != nil {
				return err
			}
			again = t.client.locate("")
		}
		span, err := t.span(&q.selection)
		if err != nil {
			return err
		}
		hosts[i].Report, err = analysis.Diagnose(e.stop, &model.Source{Source: t.recording}, span, render.Target{File: again})
		if err == nil {
			hosts[i].Report.Notes = append(hosts[i].Report.Notes, t.recording.earlierDeaths()...)
		}
		return err
	})
	if err := ts.failure(e); err != nil {
		return err
	}
	if len(ts) == 1 {
		return e.printAnswer(q.format, hosts[0].Report)
	}
	for i, t := range ts {
		if hosts[i].Host = t.host(); t.err == nil {
			hosts[i].Process = hosts[i].Report.Process // a capture may be of an earlier process than its server
		}
	}
	return e.printAnswer(q.format, render.NewFleetDiagnosis(hosts))
}

func (t *target) askDiagnosis(e *env, q *question) (*render.Diagnosis, error) {
	ctx, cancel := context.WithTimeout(e.stop, q.watch+overtime)
	defer cancel()
	body, err := t.client.get(ctx, "/diagnose", q.params(t, "json"))
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, fmt.Errorf("it did not answer within %v", q.watch+overtime)
	} else if err != nil {
		return nil, err
	}
	defer closeQuietly(body)
	var report render.Diagnosis
	decoder := json.NewDecoder(io.LimitReader(body, maxAnswer))
	decoder.UseNumber() // ids in the evidence stay exact
	if err := decoder.Decode(&report); err != nil {
		return nil, fmt.Errorf("reading its answer: %w", err)
	}
	if slices.Contains(report.Findings, nil) {
		return nil, fmt.Errorf("it %w", errForeign)
	}
	for _, f := range report.Findings {
		if rest, ok := strings.CutPrefix(f.Command, "curl "); ok && t.address.ip.IsValid() {
			f.Command = fmt.Sprintf("curl --connect-to '::%s:' %s", t.address.host(), rest) // or else any replica would answer
		}
	}
	return &report, nil
}

// earlierDeaths tells of the other deaths in the recording's folder, oldest first, since the
// first of a crash loop is often the cause of the rest.
func (r *recording) earlierDeaths() (notes []string) {
	for _, other := range slices.Backward(r.set.Recordings[1:]) {
		if other.Death != nil {
			notes = append(notes, fmt.Sprintf("An earlier death, at %s, is in %s: %s", other.Time.Format(time.RFC3339), other.File, other.Death.Summary))
		}
	}
	return notes
}
