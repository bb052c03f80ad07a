package model

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/event"
)

// Descriptors is the process's open descriptors over time, and the code that opens them.
// The kernel says what they are, and only the execution trace says who opened them (openers.go).
type Descriptors struct {
	// Open has their total at each look. Every group's series has the same times.
	Open  trend.Series
	Limit int64
	// Groups includes those that are empty at the end.
	Groups []*DescriptorGroup
	// MostConnects is an upper bound on the TCP connections that the process began, or -1 if none is known.
	MostConnects int64

	Openers

	byKey     map[descriptorKey]*DescriptorGroup
	look      event.DescriptorLook // the one being read
	lookAt    int64
	parts     []event.DescriptorGroup
	connects  trend.Series // the first look's and the last's
	sightings []peerSighting
}

// DescriptorGroup is the descriptors that have one target and state.
type DescriptorGroup struct {
	Target event.DescriptorTarget
	State  string
	// Now is the last look's counts.
	Now   event.DescriptorGroup
	Sizes trend.Series
	// Neglected counts the TCP connections that nothing seems to use: they lie unused, or unread.
	Neglected trend.Series
}

type descriptorKey struct {
	target event.DescriptorTarget
	state  string
}

// maxDescriptorGroups is how many are kept before the empty ones are forgotten.
const maxDescriptorGroups = 500

func (d *Descriptors) add(room *room, r *event.Record) {
	values := r.Values()
	number := func(name string) int64 { return max(field[int64](values, name), 0) }
	text := r.TextField
	switch {
	case r.Schema.Name == "Connection":
		if peer := text("peer"); room.take(len(peer)) {
			push(room, &d.sightings, peerSighting{Interval{r.When(), r.Time}, peer})
		}
		return
	case r.Schema.Name == "Look":
		d.look = event.DescriptorLook{Open: number("open"), Limit: number("limit"), Connects: field[int64](values, "connects"), Groups: number("groups")}
		d.lookAt, d.parts = r.When(), d.parts[:0]
	case r.Schema.Name == "Group" && r.When() == d.lookAt:
		push(room, &d.parts, event.DescriptorGroup{
			Kind: event.DescriptorKind(text("kind")), Name: text("name"), Inbound: values["inbound"] == true, State: text("state"),
			Open: number("open"), Unread: number("unread"), Quiet: number("quiet"), Unanswered: number("unanswered"), Unused: number("unused"),
		})
	default:
		return
	}
	// A look that has lost a record is never used.
	if n := len(d.Open); int64(len(d.parts)) == d.look.Groups && (n == 0 || d.Open[n-1].At < d.lookAt) {
		d.commit(room)
	}
}

func (g *DescriptorGroup) size() int {
	return 2*trend.MaxPoints*sizeOf[trend.Point]() + 2*len(g.Target.Name)
}

func (d *Descriptors) commit(room *room) {
	for key, g := range d.byKey {
		if g.Now.Open == 0 && len(d.byKey) > maxDescriptorGroups {
			remove(room, d.byKey, key)
			room.giveBack(sizeOf[DescriptorGroup]() + g.size())
		}
		g.Now = event.DescriptorGroup{}
	}
	for _, part := range d.parts {
		key := descriptorKey{event.DescriptorTarget{Kind: part.Kind, Name: part.Name, Inbound: part.Inbound}, part.State}
		g := d.byKey[key]
		if g == nil {
			fresh := DescriptorGroup{Target: key.target, State: key.state}
			if g = allocate(room, fresh, fresh.size()); g == nil || !put(room, &d.byKey, key, g) {
				continue
			}
			g.Sizes, g.Neglected = d.Sum(nil, nil), d.Sum(nil, nil)
		}
		g.Now = part
	}
	for _, g := range d.byKey {
		g.Sizes, g.Neglected = g.Sizes.Add(d.lookAt, g.Now.Open), g.Neglected.Add(d.lookAt, max(g.Now.Unused, g.Now.Unread))
	}
	d.Open, d.Limit = d.Open.Add(d.lookAt, d.look.Open), d.look.Limit
	if d.look.Connects >= 0 {
		d.connects = append(d.connects[:min(len(d.connects), 1)], trend.Point{At: d.lookAt, Value: d.look.Connects})
	}
}

// finish is called after the last record.
func (d *Descriptors) finish() {
	d.Groups = slices.SortedFunc(maps.Values(d.byKey), func(a, b *DescriptorGroup) int {
		return cmp.Or(cmp.Compare(b.Now.Open, a.Now.Open), cmp.Compare(a.Target.Kind, b.Target.Kind),
			cmp.Compare(a.Target.Name, b.Target.Name), cmp.Compare(a.State, b.State), CompareBools(a.Target.Inbound, b.Target.Inbound))
	})
	if d.MostConnects = -1; len(d.connects) > 1 {
		d.MostConnects = d.connects.Change()
	}
}

// Sum adds up one series of each of some groups.
func (d *Descriptors) Sum(groups []*DescriptorGroup, of func(*DescriptorGroup) trend.Series) trend.Series {
	sum := make(trend.Series, len(d.Open))
	for i, p := range d.Open {
		sum[i].At = p.At
	}
	for _, g := range groups {
		for i, p := range of(g) {
			sum[i].Value += p.Value
		}
	}
	return sum
}

// Swing returns the difference between the group's largest size and its smallest.
func (g *DescriptorGroup) Swing() int64 {
	byValue := func(a, b trend.Point) int { return cmp.Compare(a.Value, b.Value) }
	return slices.MaxFunc(g.Sizes, byValue).Value - slices.MinFunc(g.Sizes, byValue).Value
}

// IsClients reports whether the group is clients that are connected to the process, which it is theirs to end.
func (g *DescriptorGroup) IsClients() bool {
	return g.Target.Inbound && g.State != event.StateCloseWait && g.State != event.StateClosed
}

// MayChurn reports whether the process may have made connections often enough for that to be a fault.
func (d *Descriptors) MayChurn() bool {
	return d.MostConnects < 0 || float64(d.MostConnects) >= threshold.ChurnPerSecond*max(d.Open.Span(), time.Second).Seconds()
}

// leavesDoubt reports whether the execution trace could name a line that leaks, or that connects too often.
func (d *Descriptors) leavesDoubt() bool {
	var swing int64
	for _, g := range d.Groups {
		if !g.IsClients() && g.Target.Kind != event.DescriptorOther {
			swing += g.Swing()
		}
	}
	return len(d.Open) > 0 && (swing >= threshold.ProvenLeak || d.MayChurn())
}
