package foreign

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/exp/trace"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/provider/gowall"
	"github.com/diagpipe/diagpipe/internal/store/file"
)

// MaxTrace is the size of the largest execution trace that is read.
const MaxTrace = 1 << 30

// ErrLargeTrace is the error for one past [MaxTrace].
var ErrLargeTrace = fmt.Errorf("the execution trace is larger than %d GiB, which is the limit; head -c 1G keeps its start, which can be read", MaxTrace>>30)

// The releases of Go that a trace's header may name, which are those that changed its format.
const (
	oldestRelease    = 22
	firstWithWaiters = 23 // it has the stacks of goroutines that only wait
	newestRelease    = 26
)

// samplePeriod is that of runtime/pprof. A trace does not say how often it was sampled.
const samplePeriod = 10 * time.Millisecond

var traceHeader = regexp.MustCompile(`^go 1\.(\d{1,3}) trace`)

// IsTrace reports whether a file that begins with head is an execution trace, of any release.
func IsTrace(head []byte) bool { return traceHeader.Match(head) }

// Trace is an execution trace that has been kept to be read.
type Trace struct {
	// Began dates a trace from before Go 1.25, which has no clock. Live says that it dates any
	// trace, which then goes with other things that were dated by this machine's clock.
	Began time.Time
	Live  bool
	// Sampled says that the CPU profiler ran throughout.
	Sampled bool
	Dump    *Dump // or nil
	Size    int64 // in bytes

	data    *file.Source
	release int
}

// LoadTrace reads a stream to its end. The caller closes the trace, or adds it to a recording.
func LoadTrace(r io.Reader) (*Trace, error) {
	header := make([]byte, gotrace.HeaderSize)
	n, err := io.ReadFull(r, header)
	match := traceHeader.FindSubmatch(header[:n])
	if match == nil {
		return nil, cmp.Or(err, errors.New("it is not an execution trace"))
	}
	t := &Trace{}
	switch t.release, _ = strconv.Atoi(string(match[1])); {
	case t.release < oldestRelease:
		return nil, fmt.Errorf("the execution trace is of Go 1.%d or older, and diagpipe reads those of Go 1.%d and later: open it in go tool trace", oldestRelease-1, oldestRelease)
	case t.release > newestRelease:
		return nil, fmt.Errorf("the execution trace has the format of Go 1.%d, which is newer than this diagpipe knows: upgrade diagpipe, or open it in go tool trace", t.release)
	}
	limited := &io.LimitedReader{R: io.MultiReader(bytes.NewReader(header[:n]), r), N: MaxTrace + 1}
	if t.data, err = file.Load("the execution trace", limited); err != nil {
		return nil, err
	}
	if limited.N == 0 {
		t.Close()
		return nil, ErrLargeTrace
	}
	t.Size = MaxTrace + 1 - limited.N
	return t, nil
}

// Close releases what was kept.
func (t *Trace) Close() { t.data.Close() }

// AddTrace adds a trace, and closes it once it is read. If none of it can be read, that fails the
// recording, or for a live one is a note.
func (r *Recording) AddTrace(t *Trace) {
	r.add(func(yield func(*event.Record, error) bool) {
		defer t.Close()
		c := &conversion{Trace: t, to: r, file: gotrace.NewFile(t.data.Bytes(), t.release), yield: yield}
		var err error
		if panicked := fault.Contain("reading it", func() { err = c.run() }); panicked != nil {
			err = errors.New("an event in it is malformed") // the library panics at some
		}
		if errors.Is(err, errUnwanted) {
			return
		}
		if t.Dump != nil {
			defer c.addLook()
		}
		if err == nil {
			return
		}
		topic, problem := event.TopicDamaged, "is damaged"
		if c.file.IsCut() {
			topic, problem = event.TopicCutShort, "was cut short"
		}
		switch {
		case c.generations == 0 && !t.Live && topic == event.TopicCutShort:
			yield(nil, errors.New("the execution trace was cut short within its first second, whose names come last, so none of it can be read; a program must call trace.Stop before it exits"))
		case c.generations == 0 && !t.Live:
			yield(nil, fmt.Errorf("the execution trace is damaged, as by a tool that took it for text: %.200w", err))
		default:
			r.Note(topic, "The execution trace %s, so only its first %v is read.", problem, time.Duration(c.end-c.start).Round(time.Millisecond))
		}
	})
}

// conversion is one reading of a trace. The library decodes it and vouches for each generation,
// and then file gives that generation's bytes, for the recording to hold.
type conversion struct {
	*Trace
	to    *Recording
	file  *gotrace.File
	yield func(*event.Record, error) bool

	offset      int64 // from the trace's clock to Unix nanoseconds
	start, end  int64 // of the generations that have been added
	from        int64 // of the one that is being read, or 0
	generations int

	// pending has the records of that generation, which are not believed until it has ended.
	pending   []event.Record
	stacks    map[trace.Stack]*event.Stack
	meter     meter
	stillness stillness // only with a dump
	wall      gowall.Replay
}

var errUnwanted = errors.New("nobody reads the rest")

func (c *conversion) run() error {
	reader, err := trace.NewReader(c.data.Bytes())
	if err != nil {
		return err
	}
	c.meter.sampled = c.Sampled
	for {
		e, err := reader.ReadEvent()
		if errors.Is(err, io.EOF) && c.generations > 0 && c.file.IsOver() {
			return nil
		} else if err != nil {
			return err
		}
		switch e.Kind() {
		case trace.EventSync:
			if err := c.turn(e); err != nil {
				return err
			}
		case trace.EventStackSample:
			c.sample(e)
		}
		now := int64(e.Time()) + c.offset
		if c.Dump != nil && e.Kind() == trace.EventStateTransition {
			c.follow(&e, now)
		}
		if c.meter.add(&e, now) {
			c.pending = append(c.pending, c.meter.reading(now))
		}
	}
}

// turn takes the event that comes before each generation, and after the last.
func (c *conversion) turn(e trace.Event) error {
	began, clocks := e.Time(), e.Sync().ClockSnapshot
	if clocks != nil {
		began = clocks.Trace
	}
	if c.from == 0 {
		wall := c.Began
		if clocks != nil && !c.Live {
			wall = clocks.Wall
		} else if !c.Live {
			c.to.Note("go.sched clock", "A trace from before Go 1.25 has no clock, so its times count from the file's date.")
		}
		c.offset = max(wall.UnixNano(), 1) - int64(began)
		c.start, c.end = int64(began)+c.offset, int64(began)+c.offset
	} else if err := c.addGeneration(max(int64(began)+c.offset, c.from)); err != nil {
		return err
	}
	c.from, c.pending, c.stacks = c.end, c.pending[:0], map[trace.Stack]*event.Stack{}
	return nil
}

func (c *conversion) addGeneration(to int64) error {
	g, err := c.file.Next(c.from)
	if err != nil {
		return err
	}
	g.From, g.To = c.from, to
	wall, err := c.wall.Samples(g)
	if err != nil {
		return err
	}
	if c.end, c.generations = to, c.generations+1; c.generations == 1 {
		c.to.take(gotrace.PieceSchema, countersSchema, gowall.ReplaySchema)
		if c.release < firstWithWaiters && !c.Live { // counts make up for it
			c.to.Note("go.sched waiters", "A trace of Go 1.22 does not say where a goroutine waits if it never moves, so a hang that began earlier does not show in it.")
		}
	}
	if c.file.IsOver() && c.meter.isBehind(to) {
		c.pending = append(c.pending, c.meter.reading(to))
	}
	c.pending = append(c.pending, wall...)
	for i := range c.pending {
		if !c.yield(&c.pending[i], nil) {
			return errUnwanted
		}
	}
	if !g.Pieces(func(r *event.Record) bool { return c.yield(r, nil) }) {
		return errUnwanted
	}
	return nil
}

var oneSample = payload(int64(samplePeriod), 1)

func (c *conversion) sample(e trace.Event) {
	if !c.to.info.TakesMeasure(event.MeasureCPU.Name) {
		c.to.take(cpuSchema)
		c.to.Note("go.cpu "+event.AspectEngine, "The CPU samples are the execution trace's. They have no labels, and each is taken for %v.", samplePeriod)
	}
	c.pending = append(c.pending, event.Record{Schema: cpuSchema, Payload: oneSample, Time: int64(e.Time()) + c.offset, Stack: c.stack(e.Stack())})
}

func (c *conversion) stack(s trace.Stack) *event.Stack {
	stack := c.stacks[s]
	if stack == nil {
		stack = new(event.Stack)
		for f := range s.Frames() {
			if f.Func != "runtime.goexit" {
				stack.Frames = append(stack.Frames, event.Frame{Func: cmp.Or(f.Func, unnamed), File: f.File, Line: int(f.Line)})
			}
		}
		c.stacks[s] = stack
	}
	return stack
}
