package activity

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"regexp"
	"runtime/pprof"
	"runtime/trace"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	exptrace "golang.org/x/exp/trace"

	"github.com/diagpipe/diagpipe/internal/rt"
)

func begin(ctx context.Context, kind Kind, route string) *Activity {
	a := new(Activity)
	a.Begin(ctx, &Name{Kind: kind, Route: route})
	return a
}

func labelling(t *testing.T) {
	SetLabelling(true)
	t.Cleanup(func() { SetLabelling(false) })
}

// wantLabels checks the calling goroutine's labels, as a profile shows them.
func wantLabels(t *testing.T, pairs ...string) {
	t.Helper()
	var profile strings.Builder
	if err := pprof.Lookup("goroutine").WriteTo(&profile, 1); err != nil {
		t.Fatal(err)
	}
	got, want := map[string]string{}, map[string]string{}
	for entry := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(entry, "activity.wantLabels") {
			for _, m := range regexp.MustCompile(`"([^"]*)":"([^"]*)"`).FindAllStringSubmatch(entry, -1) {
				got[m[1]] = m[2]
			}
		}
	}
	for pair := range slices.Chunk(pairs, 2) {
		want[pair[0]] = pair[1]
	}
	if !maps.Equal(got, want) {
		t.Errorf("labels are %v, want %v", got, want)
	}
}

func decimal(a *Activity) string { return strconv.FormatUint(a.id, 10) }

func elsewhere(fn func()) {
	var wg sync.WaitGroup
	wg.Go(fn)
	wg.Wait()
}

func TestLabelsNestAndKeepTheHosts(t *testing.T) {
	labelling(t)
	pprof.Do(t.Context(), pprof.Labels("tenant", "a"), func(ctx context.Context) {
		request := begin(ctx, Request, "/pay")
		span := begin(request, Span, "Shop/Pay")
		wantLabels(t, "tenant", "a", "route", "/pay", Label, decimal(span))
		pprof.Do(span, pprof.Labels("step", "1"), func(context.Context) {
			wantLabels(t, "tenant", "a", "step", "1", "route", "/pay", Label, decimal(span))
		})
		span.End(false)
		wantLabels(t, "tenant", "a", "route", "/pay", Label, decimal(request))
		request.End(false)
		span.End(false)
		wantLabels(t, "tenant", "a")
	})
}

func TestAMethodAloneIsNoRoute(t *testing.T) {
	labelling(t)
	request := begin(t.Context(), Request, "GET")
	defer request.End(false)
	wantLabels(t, Label, decimal(request))
	if m, ok := ParseMark(MarkStart, "1 0 "+Request.String()+"  GET"); !ok || m.Name != "GET" || m.Route != "" {
		t.Errorf("its mark is %+v", m)
	}
}

func TestLabelsThatOnlyTheGoroutineHasSurvive(t *testing.T) {
	if !rt.Fast {
		t.Skip("the portable build cannot read a goroutine's labels")
	}
	labelling(t)
	pprof.Do(t.Context(), pprof.Labels("server", "public"), func(context.Context) {
		request := begin(context.Background(), Request, "/pay")
		wantLabels(t, "server", "public", "route", "/pay", Label, decimal(request))
		request.End(false)
		wantLabels(t, "server", "public")
	})
}

func TestIDsStayOutOfTheHostsProfile(t *testing.T) {
	defer Watch(Routes)()
	request := begin(t.Context(), Request, "")
	SetRoute(request, "/late/:id")
	span := begin(request, Span, "Shop/Pay")
	pprof.Do(span, pprof.Labels("step", "1"), func(context.Context) {})
	wantLabels(t, "route", "/late/:id")
	span.End(false)
	request.End(false)
	wantLabels(t)
}

func TestEndElsewhereLeavesNoStaleID(t *testing.T) {
	labelling(t)
	request := begin(t.Context(), Request, "/pay")
	span := begin(request, Span, "Shop/Pay")
	during := rt.Now()
	elsewhere(func() {
		pprof.Do(context.Background(), pprof.Labels("worker", "3"), func(context.Context) {
			span.End(false)
			wantLabels(t, "worker", "3")
		})
	})
	afterSpan := rt.Now() + 1
	for rt.Now() <= afterSpan { // the clock may be coarse
	}
	request.End(false)
	for at, want := range map[int64]uint64{during: span.id, afterSpan: request.id, rt.Now() + 1: 0} {
		if got := Resolve(span.id, at); got != want {
			t.Errorf("a sample %d ns in belongs to %d, want %d", at-span.start, got, want)
		}
	}
}

func TestResolveAfterTheTableHasMovedOn(t *testing.T) {
	labelling(t)
	open := begin(t.Context(), Client, "")
	defer open.End(false)
	old := begin(t.Context(), Client, "")
	old.End(false)
	between := rt.Now() + 1
	for rt.Now() <= between { // the clock may be coarse
	}
	for range shardCount * endsPerShard {
		begin(t.Context(), Client, "").End(false)
	}
	if Resolve(old.id, between) != 0 {
		t.Error("a sample from after the end went to the activity, once another had its place")
	}
	for range shardCount * endsPerShard {
		begin(t.Context(), Client, "").End(false)
	}
	now := rt.Now() + 1
	if Resolve(open.id, now) != open.id || Resolve(old.id, old.start) != old.id || Resolve(old.id, now) != 0 {
		t.Errorf("open: %d, old then: %d, old now: %d", Resolve(open.id, now), Resolve(old.id, old.start), Resolve(old.id, now))
	}
}

func TestLeakedActivitiesAreBoundedAndFreed(t *testing.T) {
	release := Watch(Requests)
	for range 2 * shardCount * maxOpenPerShard {
		begin(t.Context(), Client, "")
	}
	if n := len(Calls()); n != shardCount*maxOpenPerShard {
		t.Errorf("%d calls are listed", n)
	}
	release()
	release()
	if n := len(openActivities()); n != 0 || Needs() != 0 {
		t.Errorf("%d activities and needs %b are left", n, Needs())
	}
}

func TestMarksAndHooks(t *testing.T) {
	var buf bytes.Buffer
	if err := trace.Start(&buf); err != nil {
		t.Skip("the test is being traced:", err)
	}
	begin(t.Context(), Span, "Not/Watched").End(false)
	defer Watch(Marks)()
	var ended []uint64
	remove := OnEnd(func(e Ended) { ended = append(ended, e.ID) })
	request, call, own := new(Activity), new(Activity), new(Activity)
	request.Begin(t.Context(), &Name{Kind: Request, Method: "GET", Route: "/a/{b}", Path: "/a/1"})
	call.Begin(request, &Name{Kind: Client, Method: "PUT", Route: "bank:80", Path: "/x y"})
	call.End(false)
	request.End(false)
	own.Begin(t.Context(), &Name{Kind: Request, Method: "GET", Route: "", Path: "/debug/diag/"})
	Exclude(own)
	if _, recorded := own.End(false); recorded {
		t.Error("an excluded request was recorded")
	}
	trace.Stop()
	remove()
	begin(t.Context(), Span, "After/Remove").End(false)

	reader, err := exptrace.NewReader(&buf)
	var got []Mark
	for err == nil {
		var e exptrace.Event
		if e, err = reader.ReadEvent(); err == nil && e.Kind() == exptrace.EventLog {
			if m, ok := ParseMark(e.Log().Category, e.Log().Message); ok {
				got = append(got, m)
			}
		}
	}
	want := []Mark{
		{ID: request.id, Kind: Request, Name: "GET /a/{b}", Route: "/a/{b}"},
		{ID: call.id, Parent: request.id, Kind: Client, Name: "PUT bank:80/x y"},
		{End: true, ID: call.id}, {End: true, ID: request.id},
		{ID: own.id, Kind: Request, Name: "GET /debug/diag/", Route: "/debug/diag/"}, {End: true, ID: own.id},
	}
	if !errors.Is(err, io.EOF) || !slices.Equal(got, want) {
		t.Errorf("marks: %+v, %v\nwant %+v", got, err, want)
	}
	if !slices.Equal(ended, []uint64{call.id, request.id}) {
		t.Errorf("the hook saw %v", ended)
	}
}

func FuzzParseMark(f *testing.F) {
	f.Add("7 3 request GET /a b")
	f.Fuzz(func(t *testing.T, text string) {
		if m, ok := ParseMark(MarkStart, text); ok && (m.ID == 0 || !strings.Contains(text, m.Kind.String())) {
			t.Errorf("ParseMark(%q) = %+v", text, m)
		}
	})
}

func TestRequestsLabelsAreInItsContext(t *testing.T) {
	labelling(t)
	request := begin(t.Context(), Request, "/pay")
	pprof.Do(request, pprof.Labels("step", "1"), func(context.Context) {
		wantLabels(t, "step", "1", "route", "/pay", Label, decimal(request))
	})
	wantLabels(t, "route", "/pay", Label, decimal(request))
	request.End(false)
	wantLabels(t)
}
