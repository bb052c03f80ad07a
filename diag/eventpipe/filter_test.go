package eventpipe_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

func eventNames(k *tap) (got []string) {
	k.stop()
	for _, r := range k.records {
		got = append(got, r.Schema.Name)
	}
	return got
}

// dotnet/dotnet-monitor#2370: one session changed another's filter.
func TestSixtyFourSessionsEachGetTheirOwnEvents(t *testing.T) {
	p := eventpipe.NewProvider(t.Name())
	var taps []*tap
	for i := range pipe.Slots {
		taps = append(taps, startTap(t, 64<<10, pipe.Filter{Name: t.Name(), Keywords: 1 << i, Level: event.Level(1 + i%5)}))
	}
	if mask := eventpipe.AllowWrite(pipe.Key{}); mask != 1<<64-1 {
		t.Errorf("the mask is %#x", mask)
	}
	if _, err := newTap(64<<10, pipe.Filter{Name: t.Name()}); fault.KindOf(err) != fault.Limit || !strings.Contains(err.Error(), "64") {
		t.Errorf("the 65th session got %v", err)
	}
	for i := range pipe.Slots {
		eventpipe.NewEvent[int](p, fmt.Sprint("own", i), eventpipe.Options{Level: eventpipe.Critical, Keywords: 1 << i}).Write(i)
	}
	for level := eventpipe.Critical; level <= eventpipe.Verbose; level++ {
		eventpipe.NewEvent[int](p, level.String(), eventpipe.Options{Level: level}).Write(0)
	}
	levels := []string{"critical", "error", "warning", "informational", "verbose"}
	for i, k := range taps {
		if got, want := eventNames(k), append([]string{fmt.Sprint("own", i)}, levels[:1+i%5]...); !slices.Equal(got, want) {
			t.Errorf("session %d got %v, want %v", i, got, want)
		}
	}
}

func TestWildcardTakesProvidersDeclaredLater(t *testing.T) {
	k := startTap(t, 64<<10, pipe.Filter{Name: "LATE.*.db"})
	for _, name := range []string{"late.shop.DB", "late.db", "late.shop.dbx"} {
		eventpipe.NewEvent[int](eventpipe.NewProvider(name), name, eventpipe.Options{}).Write(1)
	}
	if got := eventNames(k); !slices.Equal(got, []string{"late.shop.DB"}) {
		t.Errorf("got %v", got)
	}
}

func TestDeclarationsNeverStopTheHost(t *testing.T) {
	p := eventpipe.NewProvider("Twice")
	if eventpipe.NewProvider("twice") != p {
		t.Error("a name in use gave a second provider")
	}
	if first := eventpipe.NewEvent[int](p, "E", eventpipe.Options{}); eventpipe.NewEvent[int](p, "E", eventpipe.Options{}) != first {
		t.Error("an equal declaration gave a second event")
	}
	k := startTap(t, 64<<10, pipe.Filter{Name: "*", Level: event.Critical})
	for _, name := range []string{"diag", "Go.mine", ""} {
		eventpipe.NewEvent[int](eventpipe.NewProvider(name), "E", eventpipe.Options{Level: eventpipe.Critical}).Write(1)
		if notes := described(t, name).Notes; len(notes) != 1 || !strings.Contains(notes[0], "reserved") {
			t.Errorf("%q has the notes %q", name, notes)
		}
	}
	eventpipe.NewEvent[int](nil, "E", eventpipe.Options{Level: eventpipe.Critical}).Write(1)
	if got := eventNames(k); len(got) != 0 {
		t.Errorf("providers with reserved names wrote %v", got)
	}
}

var (
	lampStarts, lampStops int
	lamp                  = eventpipe.NewBuiltin(pipe.Builtin{
		Name:      "go.lamp",
		Arguments: []pipe.Argument{{Name: "colour"}},
		Start: func(l *pipe.Listener) (func(), error) {
			switch l.Arguments["colour"] {
			case "black":
				return nil, errors.New("no such bulb")
			case "fire":
				panic("fire")
			}
			lampStarts++
			return func() {
				lampStops++
				lampOff.Emit(pipe.Key{}, l.Arguments["colour"], &pipe.Extra{Slots: l.Bit})
			}, nil
		},
	})
	lampOff *eventpipe.Event[string]
)

func TestBuiltinProviderRunsForEachSession(t *testing.T) {
	lampOff = eventpipe.NewEvent[string](lamp, "Off", eventpipe.Options{})
	lampStarts, lampStops = 0, 0
	with := func(name, key, value string) pipe.Filter {
		return pipe.Filter{Name: name, Arguments: map[string]string{key: value}}
	}
	red, blue := startTap(t, 64<<10, with("go.lamp", "COLOUR", "red")), startTap(t, 64<<10, with("go.lamp", "colour", "blue"))
	red.stop()
	blue.stop()
	if len(red.records) != 1 || len(blue.records) != 1 || red.records[0].Values()["value"] != "red" {
		t.Errorf("got %v and %v, want each session's own last event", red.records, blue.records)
	}

	for want, f := range map[string]pipe.Filter{
		`did you mean "colour"`:  with("go.lamp", "color", "red"),
		`did you mean "go.lamp"`: {Name: "go.lamb"},
		"no such bulb":           with("go.lamp", "colour", "black"),
		"panicked":               with("go.lamp", "colour", "fire"),
	} {
		if _, err := newTap(64<<10, f); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gave %v, want %q", f, err, want)
		}
	}
	if mask := eventpipe.AllowWrite(pipe.Key{}); mask != 0 || lampStarts != 2 || lampStops != 2 {
		t.Errorf("left the mask %#x, after %d starts and %d stops", mask, lampStarts, lampStops)
	}
	for want, f := range map[string]pipe.Filter{
		"no such bulb":        with("go.lam*", "colour", "black"),
		"No event of go.lamp": {Name: "go.lamp", Level: event.Error},
	} {
		if k := startTap(t, 64<<10, f); len(k.notes) != 1 || !strings.Contains(k.notes[0], want) {
			t.Errorf("%v has the notes %q, want %q", f, k.notes, want)
		}
	}
}
