package explain

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// study is all that is learned of some requests after the first pass.
type study struct {
	*model
	source    *Source
	catalog   *catalog
	requests  []*Request
	histories map[uint64]*history
	others    map[uint64]*Request // the requests that turn up as causes
	holds     holdTable

	stackRoom   *room
	traceMemory *memory.Account // of the parser, and of generations that wait for it
}

// A request's times and the trace's come from the same clock by different ways.
const clockSlack = int64(2 * time.Millisecond)

// study makes the second pass. With latest, it also reads the end of the trace.
func (s *Source) study(ctx context.Context, c *catalog, requests []*Request, latest bool, o event.ReadOptions) (*study, error) {
	st := &study{
		source: s, catalog: c, requests: requests, histories: map[uint64]*history{}, others: map[uint64]*Request{},
		stackRoom: newRoom(s.Memory), traceMemory: memory.NewAccount(s.Memory, 0),
	}
	var windows []interval
	for _, r := range requests {
		st.histories[r.ID] = &history{request: r}
		in := r.interval()
		windows = append(windows, interval{in.from - clockSlack, in.to + clockSlack})
	}
	st.model = newModel(windows, newStackTable(c.info.Process, st.stackRoom), newRoom(s.Memory))
	st.parser.Memory = st.traceMemory
	st.dispose = func(g *gotrace.Generation) { st.traceMemory.Release(int64(len(g.Data))) }

	pieces := gotrace.Assembler{Memory: st.traceMemory}
	o.Bulk, o.NeedsStack = true, isOwned(c, st.histories)
	info, err := s.scan(ctx, o, func(r *event.Record) {
		if !r.Schema.Bulk {
			eachOwner(c, r, st.histories, func(h *history) { st.addToHistory(h, r) })
			return
		}
		// A generation that was kept only in case must not cost the next its room.
		refused := pieces.Refused
		g := pieces.Add(r)
		if pieces.Refused > refused && st.dropSkipped() {
			pieces.Refused--
			g = pieces.Add(r)
		}
		if g != nil {
			st.offer(g)
		}
	})
	if err != nil {
		return nil, err
	}
	st.finish(latest)
	st.finishHistories()
	st.incomplete = st.incomplete || pieces.Refused > 0 || errors.Is(errors.Join(st.problems...), gotrace.ErrNoRoom)
	// Asking for the trace may have shown that something is wrong with it.
	c.info.Notes = info.Notes
	c.addNotes(info.Notes)
	return st, nil
}

// close gives back the study's memory.
func (s *study) close() {
	s.room.close()
	s.stackRoom.close()
	s.traceMemory.Close()
}

// studySlowest studies the slowest requests. If they do not fit in memory it takes fewer,
// since a whole answer for some is worth more than a broken one for all.
func (s *Source) studySlowest(ctx context.Context, c *catalog, latest bool) (*study, error) {
	const fewer = 6
	requests := c.choose(c.Limit)
	for all := len(requests); ; requests = c.choose(max(len(requests)/fewer, 1)) {
		st, err := s.study(ctx, c, requests, latest, event.ReadOptions{})
		if err != nil {
			return nil, err
		}
		if st.incomplete && len(requests) > 1 && st.room.meter.Refused {
			st.close()
			continue
		}
		const remedy = "For a full answer, raise the limit, or download the recording and use diagpipe explain."
		switch {
		case st.incomplete || st.stackRoom.meter.Refused:
			c.note("The server's memory limit had no room to read all of the execution trace. %s", remedy)
		case len(requests) < all:
			c.note("The server's memory limit had room to explain only %d of the slowest %d. %s", len(requests), all, remedy)
		case st.room.meter.Refused:
			c.note("The server's memory limit had no room for the busiest goroutines that serve no request, so no wait is traced to them. %s", remedy)
		}
		return st, nil
	}
}

// explain returns an explanation for each of the study's requests, without its timeline.
func (s *study) explain(ctx context.Context) ([]*Explanation, error) {
	s.locate()
	var drafts []*draft
	for _, r := range s.requests {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		drafts = append(drafts, s.draft(s.histories[r.ID]))
	}
	if err := s.findHolds(ctx, drafts); err != nil {
		return nil, err
	}
	if err := s.nameOthers(ctx); err != nil {
		return nil, err
	}
	var all []*Explanation
	for _, d := range drafts {
		all = append(all, s.conclude(d))
	}
	return all, nil
}

// other returns the description of another request, which nameOthers completes.
func (s *study) other(id uint64, name string, in interval) *Request {
	r := s.others[id]
	if r == nil {
		r = &Request{ID: id, Name: cmp.Or(name, "request"), Start: time.Unix(0, in.from).UTC(), Duration: in.length()}
		if flight := s.catalog.flights[id]; flight != nil {
			r = flightOf(flight)
		}
		s.others[id] = r
	}
	return r
}

// servedBy returns the request that g worked for at t, or nil.
func (s *study) servedBy(g *goroutine, t int64) *Request {
	k := s.owner(g, t)
	if k == nil || k.Kind == activity.Client { // a call that no request made
		return nil
	}
	return s.other(k.ID, k.Name, interval{cmp.Or(k.from, s.run.from), min(k.to, s.run.to)})
}

// nameOthers is a pass that describes the other requests by their own records.
func (s *study) nameOthers(ctx context.Context) error {
	if len(s.others) == 0 {
		return nil
	}
	wanted := map[uint64][]*Request{}
	for id, r := range s.others {
		root := s.catalog.root(id)
		wanted[root] = append(wanted[root], r)
	}
	_, err := s.source.scan(ctx, event.ReadOptions{NeedsStack: event.NoStacks}, func(r *event.Record) {
		if r.Ends {
			for _, other := range wanted[r.Activity] {
				*other = *requestOf(r)
			}
		}
	})
	return err
}
