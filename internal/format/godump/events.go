package godump

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/deathtext"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/secret"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Events returns the dump as a recording of one moment. Its source files are under dir, or if that is "", at its own paths.
func (d *Dump) Events(at time.Time, dir string) event.Reader {
	r := &recording{info: event.Info{Process: event.Process{Name: cmp.Or(d.Package, "a goroutine dump")}, Start: at.UnixNano(), End: at.UnixNano()}}
	died := d.death(r.info)
	b := newBuilder(d, dir, died != nil && died.Kind == rt.CrashAsleep)
	r.addCounts(b.sites[:min(len(b.sites), maxSites)])
	r.addLook(b.build())
	r.addNotes(b, dir)
	if limit, running := d.timeout(); limit > 0 {
		b.tellTimeout(died, limit, running)
	}
	// Whoever sent the signal wanted the dump.
	if died != nil && died.Kind != rt.CrashSignal {
		r.add(*died.Record())
	}
	return r
}

// Look returns only what go.waits would have written, for a process that was watched. watched says for how long
// a goroutine was seen not to move, and whether that was all the time.
func (d *Dump) Look(at time.Time, dir string, watched func(id uint64) (still time.Duration, throughout bool)) event.Reader {
	for i := range d.goroutines {
		g := &d.goroutines[i]
		if still, throughout := watched(g.id); !throughout || still > g.waited {
			g.waited = still
		}
	}
	r := &recording{info: event.Info{Start: at.UnixNano(), End: at.UnixNano()}}
	b := newBuilder(d, dir, false)
	look := b.build()
	for i := range look.Objects { // only the kernel knows better
		look.Objects[i].Unsent = look.Objects[i].Quiet
	}
	r.addLook(look)
	r.addSourceNote(b, dir)
	return r
}

// death judges a crash as the black box would. It is nil if the process lived on.
func (d *Dump) death(info event.Info) *death.Death {
	if d.preamble == nil {
		return nil
	}
	// Apart, so that nothing in a value, such as an open quote, can mask the stacks.
	text := secret.Text(strings.Join(d.preamble, "\n")) + "\n" + secret.Text(strings.Join(d.crashStacks, "\n")) + "\n"
	died, grounds := death.Judge(&death.Evidence{Process: info.Process, CrashText: text})
	if !grounds.Crashed {
		return nil
	}
	grounds.Involvement = death.Uninvolved // a dump names no request
	died.Time, died.Started = time.Time{}, time.Time{}
	return deathtext.Summarized(died, grounds)
}

// tellTimeout makes the death about the tests, and not about the alarm that ended them.
func (b *builder) tellTimeout(d *death.Death, limit time.Duration, running []test) {
	d.Kind, d.At = death.TimedOut, nil
	d.Summary = fmt.Sprintf("The tests ran out of their %v, with none running.", limit)
	if len(running) > 0 {
		d.Summary = fmt.Sprintf("The tests ran out of their %v, but %s had not run for long, so all of them together may only be too slow.", limit, listTests(running))
	}
	if overdue := slices.DeleteFunc(slices.Clone(running), func(t test) bool { return !t.isOverdue(limit) }); len(overdue) > 0 {
		d.Summary = fmt.Sprintf("%s did not end within the tests' %v.", listTests(overdue), limit)
	}
	for i := range b.goroutines {
		g := &b.goroutines[i]
		t, isTest := b.tests[g]
		if isTest && d.At == nil && len(g.stack.frames) > 0 {
			at := frames.Program{}.Place(b.siteOf[g.stack].show().Frames)
			d.At, d.Probable = &death.Frame{Func: at.Func, File: at.File, Line: at.Line}, true
			d.Summary += fmt.Sprintf(" %s was %s in %s.", t.name, map[bool]string{true: "running", false: "waiting"}[b.siteOf[g.stack].kind == event.WaitNone], d.At)
		} else if isTest && len(g.stack.frames) == 0 {
			d.Summary += fmt.Sprintf(" %s was running on another thread, whose stack Go does not print.", t.name)
		}
	}
}

func listTests(all []test) string {
	var names []string
	for _, t := range all {
		names = append(names, fmt.Sprintf("%s (%v)", words.Clip(t.name), t.age))
	}
	return words.List(names, 10)
}

// recording implements [event.Reader].
type recording struct {
	info    event.Info
	records []event.Record
	next    int
}

func (r *recording) Info() event.Info { return r.info }

func (r *recording) Next() (*event.Record, error) {
	if r.next == len(r.records) {
		return nil, io.EOF
	}
	r.next++
	return &r.records[r.next-1], nil
}

func (r *recording) add(record event.Record) {
	record.Seq, record.Time = uint64(len(r.records)+1), r.info.Start
	r.records, r.info.Taken = append(r.records, record), event.AddTakenSchema(r.info.Taken, record.Schema)
}

func (r *recording) note(condition bool, topic, format string, args ...any) {
	if condition {
		r.info.Notes = append(r.info.Notes, event.Note{Topic: topic, Text: fmt.Sprintf(format, args...)})
	}
}

func (r *recording) addNotes(b *builder, dir string) {
	r.note(true, string(event.FromDump), "A dump is one moment, and times a wait only in whole minutes. diagpipe diff of two shows what grew and what did not move.")
	r.note(b.cut, event.TopicCutShort, "The dump is cut short, so goroutines are missing from it, and the holder of a lock may be among them.")
	r.note(b.damaged, "dump damage", "Other output broke into some of the dump's lines, so some frames are missing.")
	r.note(b.skipped > 0, "dump skipped", "The %s after this one are left out, for the latest %d.", words.Count(b.skipped, "dump"), maxDumps-1)
	r.note(len(b.sites) > maxSites, "go.goroutines stacks", "Goroutines were at more than %d different stacks, so the rarest are not counted.", maxSites)
	r.note(len(b.goroutines) == 1 && b.total == 0 && !b.isAsleep && !b.cut, "dump single", "It has the stack of only one goroutine. GOTRACEBACK=all makes a crash print them all.")
	if first := b.goroutines[0].stack; b.preamble == nil && first.status == "running" && first.has("runtime.gopanic") {
		at := frames.Program{}.Place(first.frames[first.index("runtime.gopanic"):])
		r.note(true, "dump panic", "It shows a panic in %s, which was recovered, or whose first lines are missing.", words.FrameOf(at))
	}
	r.note(b.total > 0, "dump profile", "A dump with debug=1 has no times, ids or addresses, and only the source tells its waits for channels apart. One with debug=2 has them.")
	if _, running := b.timeout(); len(running) > 1 {
		r.note(true, "dump tests", "These tests were running: %s.", listTests(running))
	}
	r.addSourceNote(b, dir)
}

func (r *recording) addSourceNote(b *builder, dir string) {
	i := slices.IndexFunc(b.sites, func(s *site) bool { return s.kind.IsLock() && len(s.on) == 0 && s.top >= 0 })
	switch {
	case b.source.Stale != "":
		r.note(true, "dump source", "%s is not the source that this program was built from, so holders of locks may be missed or wrong. Give that with --source.", clip(b.source.Stale, maxName))
	case i >= 0 && !b.sites[i].hasSource:
		where := map[bool]string{true: "is not on this machine. Give its folder with --source", false: "was not found under " + clip(dir, maxName)}[dir == ""]
		r.note(true, "dump source", "Only the source tells who holds a lock, and %s %s.", b.sites[i].frames[b.sites[i].top].File, where)
	}
}

// The providers' events, with the fields that a dump can fill. Readers go by the fields' names.
var (
	countSchema = &event.Schema{Provider: "go.goroutines", Name: "Count", Level: event.Informational, Role: event.RoleSample, Measure: event.MeasureGoroutines,
		Fields: []event.Field{integer("goroutines"), event.FieldOf("site", event.KindUint64), integer("sites")}}

	lookSchema    = waitsSchema("Look", integer("goroutines"), flag("searched"), flag("cut"), flag("atRest"), integer("parts"))
	objectSchema  = waitsSchema("Object", text("kind"), text("name"), span("quiet"), integer("descriptor"), span("unsent"))
	holderSchema  = waitsSchema("Holder", integer("object"), integer("group"), text("role"), flag("guess"))
	waitersSchema = waitsSchema("Waiters", integer("count"), text("kind"), span("for"), flag("unwakeable"), flag("rest"), integer("jobs"), text("job"), span("jobAge"),
		event.Field{Name: "creator", Type: structOf(text("Func"), text("File"), integer("Line"))},
		event.MembersSchema.Fields[0], event.Field{Name: "on", Type: event.Type{Kind: event.KindSlice, Elem: new(structOf(integer("object"), text("kind")))}})
)

func integer(name string) event.Field { return event.FieldOf(name, event.KindInt64) }
func flag(name string) event.Field    { return event.FieldOf(name, event.KindBool) }
func text(name string) event.Field    { return event.FieldOf(name, event.KindString) }
func span(name string) event.Field    { return event.FieldOf(name, event.KindDuration) }

func structOf(fields ...event.Field) event.Type {
	return event.Type{Kind: event.KindStruct, Fields: fields}
}

func waitsSchema(name string, fields ...event.Field) *event.Schema {
	return &event.Schema{Provider: event.WaitsProvider, Name: name, Level: event.Informational, Fields: fields}
}

// payload lays values out in order.
func payload(values ...any) (b []byte) {
	for _, v := range values {
		switch v := v.(type) {
		case int:
			b = event.AppendUint64s(b, uint64(v))
		case time.Duration:
			b = event.AppendUint64s(b, uint64(v))
		case string:
			b = event.AppendString(b, v)
		case bool:
			b = append(b, byte(points(v, 1)))
		case []uint64:
			b = event.AppendUint64s(binary.AppendUvarint(b, uint64(len(v))), v...)
		case []event.Wait:
			b = binary.AppendUvarint(b, uint64(len(v)))
			for _, w := range v {
				b = append(b, payload(w.Object, string(w.Kind))...)
			}
		}
	}
	return b
}

func (r *recording) addCounts(sites []*site) {
	const mostIDs = 1000 // of one event
	for i, s := range sites {
		r.add(event.Record{Schema: countSchema, Payload: payload(s.total, i+1, len(sites)), Stack: s.show(), Labels: s.labels()})
	}
	for _, s := range sites {
		for members := range slices.Chunk(s.members, mostIDs) {
			var ids []uint64
			for _, g := range members {
				ids = append(ids, g.id)
			}
			if ids[0] != 0 {
				r.add(event.Record{Schema: event.MembersSchema, Payload: payload(ids), Stack: s.show()})
			}
		}
	}
}

func (r *recording) addLook(look *event.WaitLook) {
	r.add(event.Record{Schema: lookSchema, Payload: payload(look.Goroutines, look.Searched, look.Cut, look.AtRest, look.Parts)})
	for _, o := range look.Objects {
		r.add(event.Record{Schema: objectSchema, Payload: payload(string(o.Kind), clip(o.Name, maxName), o.Quiet, o.Descriptor, o.Unsent)})
	}
	for _, g := range look.Groups {
		r.add(event.Record{Schema: waitersSchema, Stack: g.Stack, Labels: g.Labels, Payload: payload(
			g.Count, string(g.Kind), g.For, g.Unwakeable, g.Rest, g.Jobs, g.Job, g.JobAge, g.Creator.Func, g.Creator.File, g.Creator.Line, g.IDs, g.On)})
	}
	for _, h := range look.Holders {
		r.add(event.Record{Schema: holderSchema, Payload: payload(h.Object, h.Group, string(h.Role), h.Guess), Stack: h.Stack})
	}
}
