package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// Source is a recording that can be read more than once.
type Source struct {
	event.Source
	// InFlight and Stacks are set for a running session, and ask the process itself.
	// Otherwise the attachments say what was in flight, and where.
	InFlight func() []gotrace.InFlight
	Stacks   func() (map[uint64]*event.Stack, error)
	// Memory, unless nil, is charged for the parsed trace as that grows. Once it
	// refuses, the rest of the trace is left unread.
	Memory *memory.Account
}

// read makes one pass.
func (s *Source) read(ctx context.Context, bulk bool, visit func(*event.Record)) (event.Info, error) {
	return event.Scan(ctx, s.Source, event.ReadOptions{Bulk: bulk}, visit)
}

// Query chooses requests.
type Query struct {
	Range event.Range
	// Route, unless empty, is a request's route, path or name.
	Route string
	// Limit is how many of the slowest are wanted. 0 means [DefaultLimit].
	Limit int
	// Activities adds every other activity to the inbound HTTP requests.
	Activities bool

	id uint64 // unless 0, only this activity
}

// DefaultLimit is how many requests are listed or explained unless asked otherwise.
const DefaultLimit = 100

func isRequest(r *event.Record) bool { return r.Schema.Role == event.RoleRequest }

func isCall(r *event.Record) bool { return r.Schema.Role == event.RoleCall }

// requestOf describes the activity that a record ends.
func requestOf(r *event.Record) *Request {
	q := &Request{
		ID: r.Activity, Name: r.Schema.Provider + "/" + r.Schema.Name,
		Start: time.Unix(0, r.When()).UTC(), Duration: max(r.Duration, 0), Failure: r.Failure,
	}
	if !isRequest(r) && !isCall(r) {
		return q
	}
	w := r.Work()
	q.Name, q.Method, q.Route, q.Path, q.Status = w.Name(), w.Method, w.Route, w.Path, w.Status
	return q
}

func flightOf(f gotrace.InFlight) *Request {
	return &Request{
		ID: f.ID, Name: f.Method + " " + cmp.Or(f.Route, f.Path), Method: f.Method, Route: f.Route, Path: f.Path,
		Start: time.Unix(0, f.Start).UTC(), Duration: time.Duration(max(f.At-f.Start, 0)), InFlight: true,
	}
}

// catalog is what the first pass learns.
type catalog struct {
	Query
	info      event.Info
	slowest   []*Request
	floor     time.Duration               // what a request must beat to be among them
	durations []time.Duration             // of all that match
	byRoute   map[string]*[]time.Duration // and of each route's requests
	parents   map[uint64]uint64           // of activities that have one
	flights   map[uint64]*Request
	lost      uint64
	last      int64 // the time of the last event
	notes     []string
}

func (s *Source) catalog(ctx context.Context, q Query) (*catalog, error) {
	q.Limit = cmp.Or(q.Limit, DefaultLimit)
	c := &catalog{Query: q, floor: -1, byRoute: map[string]*[]time.Duration{}, parents: map[uint64]uint64{}, flights: map[uint64]*Request{}}
	if s.InFlight != nil {
		for _, f := range s.InFlight() {
			c.flights[f.ID] = flightOf(f)
		}
	}
	var err error
	if c.info, err = s.read(ctx, s.InFlight == nil, c.add); err != nil {
		return nil, err
	}
	for _, r := range c.flights {
		// It is in any range that it has lived through.
		in := r.interval()
		if (q.id == 0 || q.id == r.ID) && c.onRoute(r) && (q.Range.To == 0 || in.from < q.Range.To) && in.to >= q.Range.From {
			c.durations, c.slowest = append(c.durations, r.Duration), append(c.slowest, r)
		}
	}
	c.trim()
	c.notes = []string{}
	c.addNotes(c.info.Notes)
	if s.Stacks != nil && slices.ContainsFunc(c.slowest, func(r *Request) bool { return r.InFlight }) {
		c.addStacks(s.Stacks())
	}
	if c.lost > 0 {
		c.notes = append(c.notes, fmt.Sprintf("The recording lost %s, so requests or their events may be missing: "+
			"raise retain and buffer, or pass go.http:::slowerThan=10ms.", count(int(c.lost), "event")))
	}
	return c, nil
}

// addNotes takes the recording's notes, but for those on how samples were taken.
func (c *catalog) addNotes(notes []event.Note) {
	for _, note := range notes {
		if !slices.Contains(c.notes, note.Text) && note.Aspect() != event.AspectEngine {
			c.notes = append(c.notes, note.Text)
		}
	}
}

func (c *catalog) addStacks(stacks map[uint64]*event.Stack, err error) {
	if err != nil {
		c.notes = append(c.notes, "Requests in flight have a stack only if the execution trace gives one: "+err.Error()+".")
	}
	for _, r := range c.slowest {
		if stack := stacks[r.ID]; stack != nil && r.InFlight {
			r.Stack = framesOf(stack.Frames)
			if state := gotrace.StateOf(stack.Frames); state != gotrace.Waiting {
				r.State = kindOfState[state]
			}
		}
	}
}

func (c *catalog) onRoute(r *Request) bool {
	return c.Route == "" || c.Route == r.Route || c.Route == r.Path || c.Route == r.Name
}

func (c *catalog) add(r *event.Record) {
	if r.Schema.Bulk {
		if f, ok := gotrace.ReadInFlight(r); ok && c.flights[f.ID] == nil {
			c.flights[f.ID] = flightOf(f)
		}
		return
	}
	lost, _ := r.Lost()
	c.lost, c.last = c.lost+lost, r.Time
	if !r.Ends {
		return
	}
	if r.Parent != 0 {
		c.parents[r.Activity] = r.Parent
	}
	delete(c.flights, r.Activity)
	switch {
	case c.id != 0 && c.id != r.Activity,
		c.id == 0 && !c.Activities && !isRequest(r),
		!c.Range.Contains(r.When()),
		c.Route != "" && !c.onRoute(requestOf(r)):
		return
	}
	c.countRoute(r)
	if c.durations = append(c.durations, r.Duration); r.Duration > c.floor {
		if c.slowest = append(c.slowest, requestOf(r)); len(c.slowest) > 2*c.Limit {
			c.trim()
		}
	}
}

func (c *catalog) countRoute(r *event.Record) {
	d := event.NewDecoder(r.Payload)
	for i := 0; isRequest(r) && i < len(r.Schema.Fields); i++ {
		if f := &r.Schema.Fields[i]; f.Name != "route" || f.Kind != event.KindString {
			d.Skip(&f.Type)
			continue
		}
		route := d.Bytes()
		if c.byRoute[string(route)] == nil {
			c.byRoute[string(route)] = new([]time.Duration)
		}
		durations := c.byRoute[string(route)]
		*durations = append(*durations, r.Duration)
		return
	}
}

// usual returns the median duration of each route.
func (c *catalog) usual() map[string]time.Duration {
	medians := map[string]time.Duration{}
	for route, durations := range c.byRoute {
		slices.Sort(*durations)
		medians[route] = (*durations)[len(*durations)/2]
	}
	return medians
}

func slowestFirst(a, b *Request) int {
	return cmp.Or(cmp.Compare(b.Duration, a.Duration), cmp.Compare(a.ID, b.ID))
}

func (c *catalog) trim() {
	if slices.SortFunc(c.slowest, slowestFirst); len(c.slowest) > c.Limit {
		c.slowest = c.slowest[:c.Limit]
		c.floor = c.slowest[c.Limit-1].Duration
	}
}

// whyEmpty says why there may be no requests.
func (c *catalog) whyEmpty() string {
	switch {
	case !c.info.TakesRole(event.RoleRequest):
		return "This recording has no requests because it did not take go.http: add that to providers."
	case slices.ContainsFunc(c.info.Notes, func(n event.Note) bool { return n.Topic == event.TopicCutShort }):
		return "What is left of the file has no such request."
	case c.Range != (event.Range{}) && c.Route == "":
		return "No request began in this range: widen it, or leave it out."
	case c.Route != "":
		return fmt.Sprintf("No request matched the route %q: leave route out to see which there are.", c.Route)
	}
	return "No request was recorded. If the server had traffic, wrap its handler in diag.Middleware."
}
