package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/heap"
	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
	"github.com/diagpipe/diagpipe/internal/words"
)

// HeapReport says where memory is, and what keeps the heap alive.
type HeapReport struct {
	Summary string `json:"summary"`
	heap.Report
	Holders []HeapHolder `json:"holders"`
	Notes   []string     `json:"notes"`
}

// HeapHolder is a holder with its sentence.
type HeapHolder struct {
	heap.Holder
	Summary string `json:"summary"`
}

// NewHeapReport words a report.
func NewHeapReport(found *heap.Report) *HeapReport {
	r := &HeapReport{Report: *found, Holders: []HeapHolder{}, Notes: heapNotes(found)}
	for _, h := range found.Holders {
		worded := HeapHolder{Holder: h}
		worded.Summary = worded.sentence(r.Seconds)
		r.Holders = append(r.Holders, worded)
	}
	r.Summary = r.summary()
	return r
}

// ProfileNotes returns the notes for the report's samples.
func (r *HeapReport) ProfileNotes() (all []event.Note) {
	if r.Reason != "" {
		all = append(all, event.Note{Topic: "heap method", Text: "These are allocation sites, not holders: " + r.Reason + "."})
	}
	for _, text := range r.Notes {
		all = append(all, event.Note{Topic: "heap", Text: text})
	}
	return all
}

func signedSize(bytes int64) string {
	if bytes > 0 {
		return "+" + words.Size(bytes)
	}
	return words.Size(bytes)
}

// remarks returns the sentences that only some holders have.
func (h *HeapHolder) remarks() (sentences []string) {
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

func (h *HeapHolder) sentence(seconds float64) string {
	text := fmt.Sprintf("%s is kept by %s", words.Size(h.Bytes), h.Route())
	if h.RootKind == heap.SiteRoot {
		text = fmt.Sprintf("About %s that is alive was allocated in %s", words.Size(h.Bytes), h.Route())
	} else if h.AllocatedAt != nil {
		text += ", allocated in " + h.AllocatedAt.String()
	}
	text += "."
	if seconds > 0 {
		text += fmt.Sprintf(" It grew by %s/s.", words.Size(int64(h.BytesPerSecond)))
	}
	return strings.Join(append([]string{text}, h.remarks()...), " ")
}

// memoryParts lists where the memory is, each amount written by format.
func memoryParts(m *heap.Memory, format func(int64) string) string {
	text := fmt.Sprintf("live heap %s, garbage %s, free heap %s, stacks %s, the runtime %s, diagpipe %s, the rest %s",
		format(m.LiveBytes), format(m.GarbageBytes), format(m.FreeBytes), format(m.StackBytes),
		format(m.RuntimeBytes), format(m.DiagBytes), format(m.OtherBytes))
	var split []string
	for _, part := range outsideParts(m) {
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

func outsideParts(m *heap.Memory) []outsidePart {
	const ask = "If it grows, /diagnose lists the calls that may be why."
	return []outsidePart{
		{"C's heap", m.CHeapBytes, ask},
		{"mapped files", m.MappedFileBytes, "The kernel takes their pages back when it needs room."},
		{"anonymous mappings", m.AnonymousBytes, ask},
		{"thread stacks", m.ThreadStackBytes, "Each goroutine that waits in C keeps a thread: /goroutines says where."},
		{"shared memory", m.SharedBytes, ask},
	}
}

func largestOutside(m *heap.Memory) outsidePart {
	return slices.MaxFunc(outsideParts(m), func(a, b outsidePart) int { return cmp.Compare(a.bytes, b.bytes) })
}

// outsideLiveHeap returns a sentence if the holders are not where most of the memory is.
func outsideLiveHeap(m *heap.Memory) string {
	switch half := max(m.Accounted()+m.OtherBytes, 2*threshold.MuchMemory) / 2; {
	case m.OtherBytes > half:
		if most := largestOutside(m); most.bytes > 0 {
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

func (r *HeapReport) summary() string {
	m := &r.Memory
	lines := []string{fmt.Sprintf("%s is resident: %s.", words.Size(m.ResidentBytes), memoryParts(m, words.Size))}
	if m.ResidentBytes == 0 {
		lines[0] = fmt.Sprintf("Go has %s: %s.", words.Size(m.Accounted()), memoryParts(m, words.Size))
	}
	if text := outsideLiveHeap(m); text != "" {
		lines[0] += " " + text
	}
	switch {
	case len(r.Holders) > 0 && !r.Holders[0].Diagpipe:
		lines = append(lines, r.Holders[0].Summary)
	case r.Seconds > 0 && !r.grewOutside():
		lines = append(lines, fmt.Sprintf("Nothing grew in %gs.", r.Seconds))
	}
	if r.grewOutside() {
		most := largestOutside(r.MemoryGrowth)
		lines = append(lines, fmt.Sprintf("Outside Go, %s grew by %s in %gs. %s", most.name, words.Size(most.bytes), r.Seconds, most.advice))
	}
	if missing := r.Limits.Missing; missing > r.FoundBytes {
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
func (r *HeapReport) grewOutside() bool {
	return r.MemoryGrowth != nil && slices.ContainsFunc(outsideParts(r.MemoryGrowth), func(p outsidePart) bool { return p.bytes >= threshold.NativeLeak })
}

// heapNotes says what the survey could not see.
func heapNotes(r *heap.Report) notes {
	n, l, fromProfile := notes{}, r.Limits, r.Method == heap.MethodProfile
	n.add(r.Partial, "The walk was stopped after %s, so sizes are lower bounds and holders may be missing. Give it longer with timeout.", l.StoppedAfter)
	n.add(l.LostGrowth, "Growth needs two whole walks, so the holders are in order of size.")
	n.add(l.OwnGrowth > 0, "diagpipe's own part of the heap grew by %s to %s, and is left out.", words.Size(l.OwnGrowth), words.Size(l.Own))
	n.add(l.OwnGrowth == 0 && l.Own > 0, "%s of the live heap is diagpipe's own. It is listed last, and is left out of the profile formats.", words.Size(l.Own))
	n.add(l.Untouched, "The parts add up to more than is resident, since some of Go's pages were never touched or are swapped out.")
	n.add(fromProfile && l.ProfileRate <= 0, "The heap profile is off, since runtime.MemProfileRate is 0.")
	n.add(l.ProfileRate > 0, "Sizes are estimates, from one sample in %s allocated, after a collection that this request started.", words.Size(l.ProfileRate))
	n.add(l.Missing > 0, "The walk cannot say what holds %s of the live heap, or whether anything still does. "+
		"If that stays so after the next collection, /pprof/heap says where it was allocated.", words.Size(l.Missing))
	n.add(l.QueuesUnread, "The finalizers and cleanups that are waiting to run could not be read, so what they hold is missing.")
	n.add(l.Running > 0, "%s ran throughout. What the stack of such a one holds goes by its first function, and may be out of date.", words.Count(l.Running, "goroutine"))
	n.add(l.Faults > 0, "%s went back to the system while being read.", words.Count(l.Faults, "object"))
	n.add(l.Forgotten > 0, "There was no room to remember which of the other holders has %s more%s.", words.Size(l.Forgotten), l.Shortage)
	n.add(l.Merged > 0, "There were too many paths to tell apart, so %s is counted for its holder under (other paths).", words.Size(l.Merged))
	n.add(l.Shrunk > 0, "Other holders shrank by %s meanwhile, so some of the growth may be memory that only changed hands.", words.Size(l.Shrunk))
	n.add(l.Stripped, "The binary has no symbol table, so a global is named by the functions that use it.")
	n.add(slices.ContainsFunc(r.Holders, func(h heap.Holder) bool { return h.Guessed }),
		"A type marked ~ is a guess, from the shape of its objects, and so are the names of its fields. Sizes do not depend on it.")
	return n
}

// WriteText writes the answer, and then the evidence.
func (r *HeapReport) WriteText(w io.Writer) error {
	var b strings.Builder
	b.WriteString(r.Summary + "\n")
	if r.Method != heap.MethodNone {
		fmt.Fprintf(&b, "\nThe %s found %s in %s, which is %d%% of the live heap.\n",
			r.Method, words.Size(r.FoundBytes), words.Count(r.FoundObjects, "object"), (r.FoundBytes*100+r.LiveBytes/2)/max(r.LiveBytes, 1))
	}
	if g := r.MemoryGrowth; g != nil {
		fmt.Fprintf(&b, "In %gs: resident %s, %s.\n", r.Seconds, signedSize(g.ResidentBytes), memoryParts(g, signedSize))
	}
	for _, h := range r.Holders {
		amount := fmt.Sprintf("%9s", words.Size(h.Bytes))
		if r.Seconds > 0 {
			amount = fmt.Sprintf("%10s/s %s", signedSize(int64(h.BytesPerSecond)), amount)
		}
		fmt.Fprintf(&b, "\n%s  %s", amount, h.Route())
		details := h.remarks()
		if h.AllocatedAt != nil && h.RootKind != heap.SiteRoot {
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
