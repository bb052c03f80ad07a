package frames

import (
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// CPUUse is what the code that the user's code called spends CPU time on. Answers give it as it is.
type CPUUse string

// The uses.
const (
	Works CPUUse = "" // anything else
	// HandsOver passes a value or a turn to another goroutine, which a loop that spins seldom does.
	HandsOver CPUUse = "hand-over"
	// Reads asks the kernel for input. Stacks do not say whether it gave any.
	Reads CPUUse = "read"
	// PollsBetweenWork is a poll in a loop whose machine code shows work in each turn.
	PollsBetweenWork CPUUse = "between-work"

	// These only look whether there is something to do.
	PollsChannel  CPUUse = "channel"
	PollsVariable CPUUse = "variable" // under a lock, or an atomic one
	PollsClock    CPUUse = "clock"
	PollsInput    CPUUse = "input"
	Yields        CPUUse = "yield"
	Idles         CPUUse = "idle-loop" // which only the machine code shows

	// These make something that can be made once and kept, or that a service seldom needs at all.
	CompilesRegexp CPUUse = "regexp"
	ParsesTemplate CPUUse = "template"
	LoadsTimeZone  CPUUse = "time-zone"
	LoadsKeys      CPUUse = "keys"
	BuildsReplacer CPUUse = "replacer"
	SeedsRandom    CPUUse = "seed"
)

// IsPolling reports whether u only looks for something to do.
func (u CPUUse) IsPolling() bool {
	return slices.Contains([]CPUUse{PollsChannel, PollsVariable, PollsClock, PollsInput, Yields, Idles}, u)
}

// IsWaste reports whether u is work that need not be repeated.
func (u CPUUse) IsWaste() bool {
	return !slices.Contains([]CPUUse{Works, HandsOver, Reads, PollsBetweenWork}, u) && !u.IsPolling()
}

// Stores reports whether a function of the runtime adds to a map or a slice, which a loop that only looks for work does not.
func Stores(function string) bool {
	return strings.HasPrefix(function, "runtime.mapassign") || function == "runtime.growslice"
}

type useRow struct {
	use   CPUUse
	names []string // as in [pattern]
}

// usesAtAnyDepth count wherever they are below the user's code.
var usesAtAnyDepth = []useRow{
	{CompilesRegexp, []string{"regexp.compile", "regexp/syntax.(*compiler).*"}},
	{ParsesTemplate, []string{
		"text/template.(*Template).Parse*", "text/template.parseFiles", "text/template.parseGlob",
		"html/template.(*Template).Parse*", "html/template.parseFiles", "html/template.parseGlob", "html/template.escapeTemplate",
	}},
	{LoadsTimeZone, []string{"time.LoadLocation*"}},
	{LoadsKeys, []string{
		"crypto/tls.X509KeyPair", "crypto/tls.LoadX509KeyPair", "crypto/x509.(*CertPool).AppendCertsFromPEM", "crypto/x509.SystemCertPool",
		"crypto/x509.ParsePKCS1PrivateKey", "crypto/x509.ParsePKCS8PrivateKey", "crypto/x509.ParseECPrivateKey",
	}},
	{BuildsReplacer, []string{"strings.(*Replacer).build*"}},
	{SeedsRandom, []string{"math/rand.(*rngSource).Seed"}},
}

// polls count only if the user's code called them itself.
var polls = []useRow{
	{PollsChannel, []string{
		"runtime.selectgo", "runtime.selectnb*", "runtime.chanrecv*", "runtime.chanlen",
		"context.(*cancelCtx).Done", "context.(*cancelCtx).Err",
	}},
	{PollsVariable, []string{
		"sync.(*Mutex).*", "sync.(*RWMutex).*", "sync.(*Map).Load", "sync/atomic.Load*", "sync/atomic.CompareAndSwap*",
		"sync/atomic.(*Bool).*", "sync/atomic.(*Int32).Load", "sync/atomic.(*Int64).Load", "sync/atomic.(*Uint32).Load",
		"sync/atomic.(*Uint64).Load", "sync/atomic.(*Int32).CompareAndSwap", "sync/atomic.(*Value).Load",
	}},
	{PollsClock, []string{"time.Now", "time.Since", "time.Until", "time.Time.Before", "time.Time.After", "time.Time.Sub", "time.After", "time.NewTimer"}},
	{Yields, []string{"runtime.Gosched", "time.Sleep"}},
}

var (
	handOvers   = useRow{HandsOver, []string{"runtime.send", "runtime.recv", "runtime.chansend1", "runtime.typedmemmove", "runtime.acquireSudog"}}
	kernelReads = useRow{Reads, []string{"syscall.read", "syscall.Read"}}
	reads       = useRow{PollsInput, []string{"internal/poll.(*FD).Read", "internal/poll.(*FD).Accept", "net.(*conn).Read", "net.(*TCPListener).Accept"}}
	// These run on the scheduler's stack, so their samples do not say for whom.
	yielding = useRow{Yields, []string{"runtime.gosched_m"}}
	parking  = useRow{HandsOver, []string{"runtime.park_m"}}
)

func (r useRow) has(f event.Frame) bool {
	return slices.ContainsFunc(r.names, func(name string) bool { return (&pattern{name: name}).matches(f.Func) })
}

// UseOf says what a CPU sample was spent on, given the part of its stack that the user's code called.
func UseOf(called []event.Frame) CPUUse {
	if len(called) == 0 {
		return Works
	}
	for _, row := range usesAtAnyDepth {
		if slices.ContainsFunc(called, row.has) {
			return row.use
		}
	}
	outermost := called[len(called)-1]
	if IsRuntime(outermost.Func) && slices.ContainsFunc(called, handOvers.has) {
		return HandsOver
	}
	for _, row := range polls {
		if row.has(outermost) {
			return row.use
		}
	}
	for _, row := range []useRow{kernelReads, reads, yielding, parking} {
		if slices.ContainsFunc(called, row.has) {
			return row.use
		}
	}
	return Works
}

func namesOfUses() (names []string) {
	for _, row := range slices.Concat(usesAtAnyDepth, polls, []useRow{handOvers, kernelReads, reads, yielding, parking}) {
		names = append(names, row.names...)
	}
	return names
}
