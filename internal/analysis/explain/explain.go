package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
)

// List returns the slowest requests of a recording.
func List(ctx context.Context, src *Source, q Query) (*Listing, error) {
	c, err := src.catalog(ctx, q)
	if err != nil {
		return nil, err
	}
	list := &Listing{Requests: append([]*Request{}, c.slowest...), Total: len(c.durations), Notes: c.notes}
	flights := slices.DeleteFunc(slices.Clone(c.slowest), func(r *Request) bool { return !r.InFlight })
	unplaced := slices.ContainsFunc(flights, func(r *Request) bool { return r.Stack == nil })
	// The trace is worth parsing for a list when it has stacks to add, or when so
	// little has ended that the server may be stuck.
	if quiet := list.Total < c.Limit && q.Range.To == 0; (quiet || unplaced) && c.info.Takes(gotrace.Provider) {
		s, err := src.study(ctx, c, flights, true)
		if err != nil {
			return nil, err
		}
		for _, r := range flights {
			s.locate(r)
		}
		list.Earlier = s.earlier()
	}
	if list.Total == 0 && len(list.Earlier) == 0 {
		list.Notes = append(list.Notes, c.whyEmpty())
	}
	return list, nil
}

// One explains a request, or any other activity.
func One(ctx context.Context, src *Source, id uint64) (*Explanation, error) {
	c, err := src.catalog(ctx, Query{id: id, Limit: 1})
	if err != nil {
		return nil, err
	}
	if id == 0 || len(c.slowest) == 0 {
		why := "list its requests to see which it has"
		if c.lost > 0 {
			why = "it may be among the events that were lost; " + why
		}
		return nil, fault.NotFound.Errorf("this recording has no request or activity %d: %s", id, why)
	}
	_, all, err := src.explain(ctx, c, false)
	if err != nil {
		return nil, err
	}
	all[0].Notes = append(all[0].Notes, c.notes...)
	return all[0], nil
}

// Each explains the slowest requests of a recording, slowest first.
func Each(ctx context.Context, src *Source, q Query) ([]*Explanation, error) {
	c, err := src.catalog(ctx, q)
	if err != nil {
		return nil, err
	}
	_, all, err := src.explain(ctx, c, false)
	return all, err
}

// Slowest explains the slowest requests of a recording, and groups them by cause.
func Slowest(ctx context.Context, src *Source, q Query) (*Report, error) {
	c, err := src.catalog(ctx, q)
	if err != nil {
		return nil, err
	}
	s, all, err := src.explain(ctx, c, q.Range.To == 0)
	if err != nil {
		return nil, err
	}
	from, to := max(c.info.Start, q.Range.From), cmp.Or(c.info.End, c.last)
	if q.Range.To != 0 {
		to = min(to, q.Range.To)
	}
	report := &Report{
		Start: time.Unix(0, from).UTC(), Duration: time.Duration(max(to-from, 0)),
		Total: len(c.durations), Explained: len(all), InFlight: []*Request{}, Earlier: s.earlier(), Notes: c.notes,
	}
	if slices.Sort(c.durations); report.Total > 0 {
		report.Median, report.P99 = c.durations[report.Total/2], c.durations[report.Total*99/100]
	} else if len(report.Earlier) == 0 {
		report.Notes = append(report.Notes, c.whyEmpty())
	}
	for _, r := range c.slowest {
		if r.InFlight {
			report.InFlight = append(report.InFlight, r)
		}
	}
	report.Groups = group(all, report.Median, c.usual())
	return report, nil
}

// study is what the second pass learns.
type study struct {
	*model
	catalog *catalog
	stories map[uint64]*story
	others  map[uint64]*Request // the requests that turn up in chains
}

// A request's times and the trace's come from the same clock by different ways.
const clockSlack = int64(2 * time.Millisecond)

func (s *Source) study(ctx context.Context, c *catalog, requests []*Request, latest bool) (*study, error) {
	st := &study{catalog: c, stories: map[uint64]*story{}, others: map[uint64]*Request{}}
	var windows []interval
	for _, r := range requests {
		st.stories[r.ID] = &story{request: r}
		in := r.interval()
		windows = append(windows, interval{in.from - clockSlack, in.to + clockSlack})
	}
	st.model = newModel(windows)
	st.memory = s.Memory
	var pieces gotrace.Assembler
	info, err := s.read(ctx, true, func(r *event.Record) {
		if g := pieces.Add(r); g != nil {
			st.offer(g)
		}
		for id, depth := r.Activity, 0; id != 0 && depth < maxAncestors; id, depth = c.parents[id], depth+1 {
			if story := st.stories[id]; story != nil {
				story.add(r)
			}
		}
	})
	st.finish(latest)
	// Asking for the trace may have shown that something is wrong with it.
	c.info.Notes = info.Notes
	c.addNotes(info.Notes)
	if st.full {
		c.addNotes([]event.Note{{Text: noRoom}})
	}
	return st, err
}

func (s *Source) explain(ctx context.Context, c *catalog, latest bool) (*study, []*Explanation, error) {
	st, err := s.study(ctx, c, c.slowest, latest)
	if err != nil {
		return nil, nil, err
	}
	var drafts []*draft
	for _, r := range c.slowest {
		if ctx.Err() != nil {
			return nil, nil, context.Cause(ctx)
		}
		drafts = append(drafts, st.draft(st.stories[r.ID]))
	}
	if err := s.name(ctx, st); err != nil {
		return nil, nil, err
	}
	var all []*Explanation
	for _, d := range drafts {
		all = append(all, d.finish())
	}
	return st, all, nil
}

// other returns the description of a request in a chain, which name completes.
func (s *study) other(k *mark) *Request {
	r := s.others[k.ID]
	if r == nil {
		r = &Request{ID: k.ID, Name: cmp.Or(k.Name, "request"), Start: time.Unix(0, cmp.Or(k.from, s.run.from)).UTC()}
		r.Duration = time.Duration(min(k.to, s.run.to) - r.Start.UnixNano())
		if flight := s.catalog.flights[k.ID]; flight != nil {
			r = new(*flight)
		}
		s.others[k.ID] = r
	}
	return r
}

// name is the third pass.
func (s *Source) name(ctx context.Context, st *study) error {
	if len(st.others) == 0 {
		return nil
	}
	wanted := map[uint64][]*Request{}
	for id, r := range st.others {
		for depth := 0; st.catalog.parents[id] != 0 && depth < maxAncestors; depth++ {
			id = st.catalog.parents[id]
		}
		wanted[id] = append(wanted[id], r)
	}
	_, err := s.read(ctx, false, func(r *event.Record) {
		if r.Ends {
			for _, other := range wanted[r.Activity] {
				*other = *requestOf(r)
			}
		}
	})
	return err
}

// locate says where a request in flight is, if the trace knows.
func (s *study) locate(r *Request) {
	k := s.marks[r.ID]
	if !r.InFlight || k == nil || k.starter == nil {
		return
	}
	g := k.starter
	now := g.find(min(r.interval().to, s.run.to-1))
	// A running goroutine is where it was last seen.
	for i := now; i >= 0 && g.end(i) > k.from; i-- {
		if stack := g.segments[i].stack; stack != 0 {
			r.State = kindOfState[g.segments[now].state()]
			if r.Stack == nil {
				r.Stack = framesOf(s.frames(stack))
			}
			return
		}
	}
}

// earlier finds the handlers that no activity accounts for, and that have waited
// throughout the end of the trace.
func (s *study) earlier() []Earlier {
	counts := map[segment]int{}
	for _, g := range s.goroutines {
		if i := g.find(s.run.to - 1); i >= 0 && g.segments[i].start <= s.run.from && g.segments[i].state().Blocked() {
			counts[segment{stack: g.segments[i].stack, packed: uint32(g.segments[i].state())}]++
		}
	}
	var found []Earlier
	for _, seg := range slices.SortedFunc(maps.Keys(counts), func(a, b segment) int {
		return cmp.Or(counts[b]-counts[a], cmp.Compare(a.stack, b.stack))
	}) {
		stack := s.frames(seg.stack)
		if calls(stack, "net/http.serverHandler.ServeHTTP") && !calls(stack, module+"internal/pipe/activity.", module+"diag/http.(*Server)") {
			found = append(found, Earlier{Count: counts[seg], State: kindOfState[seg.state()], Stack: framesOf(stack)})
		}
	}
	return found
}

const noRoom = "The server's memory limit had no room to read all of the execution trace: " +
	"lower limit, narrow the range, or download the recording and use diagpipe explain."

// whyUntraced says why the trace does not cover a request, and what to do about it.
func (s *study) whyUntraced() string {
	switch {
	case len(s.problems) > 0:
		return sentence(s.problems[0].Error())
	case s.full:
		return "The part of the execution trace that was read does not reach all of this request."
	case s.seen:
		return "The execution trace does not reach all of this request: it began before the trace did, or that part was let go. " +
			"Ask sooner, or keep more with go.sched:::retain=80MiB."
	case slices.ContainsFunc(s.catalog.info.Notes, func(n event.Note) bool { return n.Subject() == gotrace.Provider }):
		return "There is no execution trace, so this is only what events and samples show."
	}
	return fmt.Sprintf("This is only what events and samples show. To see waits and who caused them, add %s to providers, "+
		"or use GET /explain.", gotrace.Provider)
}
