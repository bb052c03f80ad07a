package heap

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
	"github.com/diagpipe/diagpipe/internal/words"
)

func change(bytes int64) string {
	if bytes > 0 {
		return "+" + words.Size(bytes)
	}
	return words.Size(bytes)
}

// route writes the root and the path, with what there is at its end.
func (h *Holder) route() string {
	if h.RootKind == siteRoot && h.AllocatedAt != nil {
		return fmt.Sprintf("%s (about %s)", markOurs(h.Diagpipe, h.AllocatedAt.String()), words.Count(h.Objects, "object"))
	}
	text := h.Root
	if h.Goroutines > 1 {
		text += " in " + words.Count(h.Goroutines, "goroutine")
	}
	for _, step := range h.Path {
		text += " -> " + step
	}
	if h.Objects > 1 {
		text += " (" + words.Count(h.Objects, "object") + ")"
	}
	return text
}

// remarks returns the sentences that only some holders have.
func (h *Holder) remarks() (sentences []string) {
	if h.StackBytes*10 > h.Bytes {
		sentences = append(sentences, fmt.Sprintf("%s of it is on the stack.", words.Size(h.StackBytes)))
	}
	if h.StringBytes > 0 {
		sentences = append(sentences, fmt.Sprintf("The strings use only %s of the buffers that they were cut from; strings.Clone would free the rest.", words.Size(h.StringBytes)))
	}
	if h.Root == heapwalk.QueuedFinalizers || h.Root == heapwalk.QueuedCleanups {
		sentences = append(sentences, "If it stays, one that blocks is holding up the rest: /goroutines shows where.")
	}
	if len(h.AlsoHeldBy) > 0 {
		sentences = append(sentences, fmt.Sprintf("It is also held by %s.", strings.Join(h.AlsoHeldBy, " and by ")))
	}
	return sentences
}

func (h *Holder) sentence(seconds float64) string {
	text := fmt.Sprintf("%s is kept by %s", words.Size(h.Bytes), h.route())
	if h.RootKind == siteRoot {
		text = fmt.Sprintf("About %s that is alive was allocated in %s", words.Size(h.Bytes), h.route())
	} else if h.AllocatedAt != nil {
		text += ", allocated in " + h.AllocatedAt.String()
	}
	text += "."
	if seconds > 0 {
		text += fmt.Sprintf(" It grew by %s/s.", words.Size(int64(h.BytesPerSecond)))
	}
	return strings.Join(append([]string{text}, h.remarks()...), " ")
}

// parts lists where the memory is, each amount written by format.
func (m *Memory) parts(format func(int64) string) string {
	text := fmt.Sprintf("live heap %s, garbage %s, free heap %s, stacks %s, the runtime %s, diagpipe %s, the rest %s",
		format(m.LiveBytes), format(m.GarbageBytes), format(m.FreeBytes), format(m.StackBytes),
		format(m.RuntimeBytes), format(m.DiagBytes), format(m.OtherBytes))
	var split []string
	for _, part := range m.outsideParts() {
		if part.bytes != 0 {
			split = append(split, part.name+" "+format(part.bytes))
		}
	}
	if split != nil {
		text += " (" + strings.Join(split, ", ") + ")"
	}
	return text
}

// outsidePart is a part of the rest, with what to say if it has the most.
type outsidePart struct {
	name   string
	bytes  int64
	advice string
}

func (m *Memory) outsideParts() []outsidePart {
	const ask = "If it grows, /diagnose lists the calls that may be why."
	return []outsidePart{
		{"C's heap", m.CHeapBytes, ask},
		{"mapped files", m.MappedFileBytes, "The kernel takes their pages back when it needs room."},
		{"anonymous mappings", m.AnonymousBytes, ask},
		{"thread stacks", m.ThreadStackBytes, "Each goroutine that waits in C keeps a thread: /goroutines says where."},
		{"shared memory", m.SharedBytes, ask},
	}
}

func (m *Memory) largestOutside() outsidePart {
	return slices.MaxFunc(m.outsideParts(), func(a, b outsidePart) int { return cmp.Compare(a.bytes, b.bytes) })
}

// outsideLiveHeap returns a sentence if the holders are not where most of the memory is.
func (m *Memory) outsideLiveHeap() string {
	const worthSaying = 64 << 20
	switch half := max(m.accounted()+m.OtherBytes, 2*worthSaying) / 2; {
	case m.OtherBytes > half:
		if most := m.largestOutside(); most.bytes > 0 {
			return fmt.Sprintf("Most of it is not Go's, and the largest part is %s. %s", most.name, most.advice)
		}
		return "Most of it is not Go's: look at C code and mapped files."
	case m.StackBytes > half:
		return "Most of it is stacks: /goroutines says whose."
	case m.GarbageBytes+m.FreeBytes > max(half, 2*m.LiveBytes):
		return "Most of it is garbage or free, which nothing holds: GOGC and GOMEMLIMIT decide how soon it goes."
	}
	return ""
}

func (r *Report) summary() string {
	m := &r.Memory
	lines := []string{fmt.Sprintf("%s is resident: %s.", words.Size(m.ResidentBytes), m.parts(words.Size))}
	if m.ResidentBytes == 0 {
		lines[0] = fmt.Sprintf("Go has %s: %s.", words.Size(m.accounted()), m.parts(words.Size))
	}
	if text := m.outsideLiveHeap(); text != "" {
		lines[0] += " " + text
	}
	switch {
	case len(r.Holders) > 0 && !r.Holders[0].Diagpipe:
		lines = append(lines, r.Holders[0].Summary)
	case r.Seconds > 0 && !r.grewOutside():
		lines = append(lines, fmt.Sprintf("Nothing grew in %gs.", r.Seconds))
	}
	if r.grewOutside() {
		most := r.MemoryGrowth.largestOutside()
		lines = append(lines, fmt.Sprintf("Outside Go, %s grew by %s in %gs. %s", most.name, words.Size(most.bytes), r.Seconds, most.advice))
	}
	if missing := r.missingBytes(); missing > r.FoundBytes {
		lines = append(lines, fmt.Sprintf("The walk found no holder for %s, which is most of the live heap.", words.Size(missing)))
	}
	if r.Reason != "" {
		lines = append(lines, fmt.Sprintf("This is from the heap profile, which knows where memory was allocated and not what holds it. The heap was not walked: %s.", r.Reason))
	}
	if r.Partial {
		lines = append(lines, "The walk did not finish.")
	}
	return strings.Join(lines, "\n")
}

// grewOutside reports whether a part of the rest grew by more than the first walk's own code and tables add.
func (r *Report) grewOutside() bool {
	const least = 4 << 20
	return r.MemoryGrowth != nil && slices.ContainsFunc(r.MemoryGrowth.outsideParts(), func(p outsidePart) bool { return p.bytes >= least })
}

// missingBytes is how much more the last collection found alive than a whole walk did, if that is much.
func (r *Report) missingBytes() int64 {
	if r.Method != MethodWalk || r.Partial || r.FoundBytes >= r.Memory.LiveBytes/10*9 {
		return 0
	}
	return r.Memory.LiveBytes - r.FoundBytes
}

// noteLimits says what the survey could not see.
func (r *Report) noteLimits(totals heapwalk.Totals, o Options) {
	m := &r.Memory
	if m.ResidentBytes > 0 && m.accounted() > m.ResidentBytes/10*11 {
		r.note("The parts add up to more than is resident, since some of Go's pages were never touched or are swapped out.")
	}
	if r.Method == MethodProfile {
		if runtime.MemProfileRate <= 0 {
			r.note("The heap profile is off, since runtime.MemProfileRate is 0.")
		} else {
			r.note("Sizes are estimates, from one sample in %s allocated, after a collection that this request started.", words.Size(int64(runtime.MemProfileRate)))
		}
		return
	}
	if missing := r.missingBytes(); missing > 0 {
		r.note("The walk cannot say what holds %s of the live heap, or whether anything still does. If that stays so after the next collection, /pprof/heap says where it was allocated.", words.Size(missing))
	}
	if totals.QueuesUnread {
		r.note("The finalizers and cleanups that are waiting to run could not be read, so what they hold is missing.")
	}
	if totals.Running > 0 {
		r.note("%s ran throughout. What the stack of such a one holds goes by its first function, and may be out of date.", words.Count(totals.Running, "goroutine"))
	}
	if totals.Faults > 0 {
		r.note("%s went back to the system while being read.", words.Count(totals.Faults, "object"))
	}
	var merged, shrunk int64
	for n := range r.nodes {
		if n.Kind == heapwalk.Unknown {
			r.note("There was no room to remember which of the other holders has %s more%s.", words.Size(n.bytes), shortage(o.Memory))
		} else if n.Rest && n.parent.Kind != heapwalk.Unknown {
			merged += n.bytes
		}
		if n.parent == nil {
			shrunk -= min(n.growth, 0)
		}
	}
	if merged > r.FoundBytes/20 {
		r.note("There were too many paths to tell apart, so %s is counted for its holder under (other paths).", words.Size(merged))
	}
	if shrunk > leastSeparate && shrunk*2 > total(r.roots) {
		r.note("Other holders shrank by %s meanwhile, so some of the growth may be memory that only changed hands.", words.Size(shrunk))
	}
	if totals.Stripped {
		r.note("The binary has no symbol table, so a global is named by the functions that use it.")
	}
}

func (r *Report) noteHolders() {
	if slices.ContainsFunc(r.Holders, func(h Holder) bool { return h.Guessed }) {
		r.note("A type marked ~ is a guess, from the shape of its objects, and so are the names of its fields. Sizes do not depend on it.")
	}
}

// WriteText writes the answer, and then the evidence.
func (r *Report) WriteText(w io.Writer) error {
	var b strings.Builder
	b.WriteString(r.Summary + "\n")
	if r.Method != MethodNone {
		fmt.Fprintf(&b, "\nThe %s found %s in %s, which is %d%% of the live heap.\n",
			r.Method, words.Size(r.FoundBytes), words.Count(r.FoundObjects, "object"), (r.FoundBytes*100+r.LiveBytes/2)/max(r.LiveBytes, 1))
	}
	if g := r.MemoryGrowth; g != nil {
		fmt.Fprintf(&b, "In %gs: resident %s, %s.\n", r.Seconds, change(g.ResidentBytes), g.parts(change))
	}
	for _, h := range r.Holders {
		amount := fmt.Sprintf("%9s", words.Size(h.Bytes))
		if r.Seconds > 0 {
			amount = fmt.Sprintf("%10s/s %s", change(int64(h.BytesPerSecond)), amount)
		}
		fmt.Fprintf(&b, "\n%s  %s", amount, h.route())
		details := h.remarks()
		if h.AllocatedAt != nil && h.RootKind != siteRoot {
			details = slices.Insert(details, 0, fmt.Sprintf("Allocated in %s.", h.AllocatedAt))
		}
		for _, line := range details {
			fmt.Fprintf(&b, "\n%*s  %s", len(amount), "", line)
		}
	}
	if len(r.Holders) > 0 {
		b.WriteString("\n")
	}
	if len(r.Notes) > 0 {
		b.WriteString("\n" + strings.Join(r.Notes, "\n") + "\n")
	}
	_, err := io.WriteString(w, b.String())
	return err
}
