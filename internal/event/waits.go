package event

import "time"

// WaitsProvider is the provider whose records make up a [WaitLook].
const WaitsProvider = "go.waits"

// WaitLook is one look at the goroutines that have not moved since the look before, and at
// what they wait for. It is written as one record of its own, and one for each group, object
// and holder, all with the same start. The tags name the records' fields.
type WaitLook struct {
	Time int64 `diag:"-"` // Unix nanoseconds
	// Watched is the time since the first look, which on a starved host comes well after the recording began.
	Watched time.Duration `diag:"watched"`
	// Goroutines counts all of them, moving or not.
	Goroutines int `diag:"goroutines"`
	// Searched says that holders were looked for. That is done only if something may be stuck.
	Searched bool `diag:"searched"`
	// Cut says that a bound was reached, so that some groups or holders are missing.
	Cut  bool     `diag:"cut"`
	Walk HeapWalk `diag:"walk"`
	// AtRest says of a dump, which has no look before it, that no code of the user's was at work or would soon be.
	AtRest bool `diag:"-"`
	// Parts is how many records follow.
	Parts int `diag:"parts"`

	Groups    []Waiters    `diag:"-"`
	Objects   []WaitObject `diag:"-"`
	Holders   []Holder     `diag:"-"`
	Checkouts []Checkouts  `diag:"-"`
}

// HeapWalk says whether the heap was walked for [Waiters.Unwakeable].
type HeapWalk string

// The outcomes.
const (
	WalkNotAsked  HeapWalk = ""
	WalkDone      HeapWalk = "done"
	WalkForbidden HeapWalk = "forbidden"   // the host has switched walks off
	WalkOverrun   HeapWalk = "over budget" // of time or memory
)

// Waiters is a group of goroutines that have one stack and route, and wait for and hold the same things.
type Waiters struct {
	Count int `diag:"count"`
	// IDs has a few of the goroutines, and Activities the open requests or jobs that those serve.
	IDs        []uint64 `diag:"ids"`
	Activities []uint64 `diag:"activities"`
	Stack      *Stack   `diag:"-"`
	Creator    Frame    `diag:"creator"` // the go statement; zero for the main goroutine
	Labels     []Label  `diag:"-"`       // those that the goroutines in IDs share

	Kind WaitKind `diag:"kind"`
	// On has one wait, or one for each channel of a select. It is empty for a nil channel, a
	// select with no channel, and a wait that has no object.
	On []Wait `diag:"on"`
	// For is how long the earliest of them has waited, at least.
	For time.Duration `diag:"for"`
	// Quiet is how long no goroutine has been seen to leave their stack.
	Quiet time.Duration `diag:"quiet"`
	// Unwakeable says that nothing which can run reaches what they wait on.
	Unwakeable bool `diag:"unwakeable"`
	// Rest marks the goroutines at a stack whose objects were too many to list. On is empty,
	// and other groups at that stack are samples of them.
	Rest bool `diag:"rest"`

	// Jobs is how many of them are inside a job, or another request that is not HTTP's. Job names
	// the oldest of those, and JobAge is how long ago it began.
	Jobs   int           `diag:"jobs"`
	Job    string        `diag:"job"`
	JobAge time.Duration `diag:"jobAge"`
	// The rest is known only of handlers and jobs. Once says that the wait is in no loop within that work.
	Once bool `diag:"once"`
	// Helped says that a job among them has started a goroutine which moves, sleeps or is in a system call.
	Helped bool `diag:"helped"`
	// Abandoned says of a select that only a timer, a context or another signal can end it.
	Abandoned bool `diag:"abandoned"`
	// Queue is a channel that they have sent on and that is not empty: one more than its index in
	// [WaitLook.Objects], or 0. Its Quiet is how long nothing has been taken from it.
	Queue int `diag:"queue"`
}

// Checkouts is connections of one pool that were taken at one stack, and have not come back.
type Checkouts struct {
	Pool  string        `diag:"pool"`
	Count int           `diag:"count"`
	For   time.Duration `diag:"for"` // of the oldest
	// Request names one that took them, if that was recorded.
	Request string `diag:"request"`
	// Group has the goroutines that took them, if they have gone on from there and wait. Otherwise it is -1.
	Group int `diag:"group"`
	// Guess says that no integration knows of them, but the code of a wait for the pool has one.
	Guess bool   `diag:"guess"`
	Stack *Stack `diag:"-"`
}

// WaitKind says how a goroutine waits.
type WaitKind string

// The kinds. A select has waits of WaitSend and WaitReceive, and other groups one of their own kind.
const (
	WaitLock     WaitKind = "lock" // a Mutex, a Once, or an RWMutex for writing
	WaitReadLock WaitKind = "read lock"
	// WaitReaders is a writer that has its turn, keeps new readers out, and waits for the old ones.
	WaitReaders WaitKind = "readers"
	WaitSend    WaitKind = "send"
	WaitReceive WaitKind = "receive"
	WaitSelect  WaitKind = "select"
	WaitGroup   WaitKind = "wait group"
	WaitCond    WaitKind = "cond"
	WaitRead    WaitKind = "read" // a descriptor
	WaitWrite   WaitKind = "write"
	WaitSleep   WaitKind = "sleep"
	WaitSyscall WaitKind = "syscall"
	WaitOther   WaitKind = "other"
	// WaitNone is a goroutine that runs, or has run since the look before. It is listed as a holder only.
	WaitNone WaitKind = "none"
)

// IsLock reports whether the wait is for a lock.
func (k WaitKind) IsLock() bool { return k == WaitLock || k == WaitReadLock || k == WaitReaders }

// Wait is a wait for one object.
type Wait struct {
	Object int      `diag:"object"` // an index of [WaitLook.Objects]
	Kind   WaitKind `diag:"kind"`
}

// WaitObject is something that goroutines wait for. It has names and sizes, and no values.
type WaitObject struct {
	Kind ObjectKind `diag:"kind"`
	// Name is a variable or a type with fields, such as main.hub.mu, or "" if it is not known.
	// For a socket it is the peer's address.
	Name string `diag:"name"`
	// Quiet is how long it has been seen to serve none of its waiters. It is 0 if it has served one
	// since the look before. At the end of a queue that moves, a goroutine may have waited far longer.
	Quiet time.Duration `diag:"quiet"`
	// Count is a channel's length, a WaitGroup's count, or how many readers hold an RWMutex.
	Count    int    `diag:"count"`
	Capacity int    `diag:"capacity"`
	Elem     string `diag:"elem"` // a channel's element type
	// Descriptor is the number of a pipe, socket or file: 1 is standard output, and 2 standard error.
	Descriptor int `diag:"descriptor"`
	// Unsent, for a TCP socket, is how long the kernel has sent nothing on it.
	// A peer that only reads slowly keeps that short, however long a writer waits.
	Unsent time.Duration `diag:"unsent"`
}

// IsSignal reports whether the object is a timer, or a channel that carries no values, as a context's.
func (o *WaitObject) IsSignal() bool { return o.Kind == ObjectTimer || o.Elem == "struct {}" }

// ObjectKind says what a [WaitObject] is.
type ObjectKind string

// The kinds.
const (
	ObjectMutex     ObjectKind = "mutex"
	ObjectRWMutex   ObjectKind = "rwmutex"
	ObjectOnce      ObjectKind = "once"
	ObjectChannel   ObjectKind = "channel"
	ObjectTimer     ObjectKind = "timer" // the channel of a timer or ticker
	ObjectWaitGroup ObjectKind = "wait group"
	ObjectCond      ObjectKind = "cond"
	ObjectPipe      ObjectKind = "pipe"
	ObjectSocket    ObjectKind = "socket"
	ObjectFile      ObjectKind = "file" // or a terminal, or any other descriptor
)

// Holder is code that an object's waiters depend on.
type Holder struct {
	Object int        `diag:"object"` // an index of [WaitLook.Objects]
	Group  int        `diag:"group"`  // of [WaitLook.Groups], or -1 if no goroutine is there any more
	Role   HolderRole `diag:"role"`
	Guess  bool       `diag:"guess"`
	// Stack has the call that took the lock, or that would end the wait, and then its callers.
	Stack *Stack `diag:"-"`
}

// HolderRole says what a [Holder] has to do with its object.
type HolderRole string

// The roles. All but the first two are always guesses.
const (
	HoldsLock     HolderRole = "holds"
	HoldsReadLock HolderRole = "reads"

	// These have the operation ahead of them, in a function that they are in.
	WouldReceive HolderRole = "receives"
	WouldSend    HolderRole = "sends"   // or close the channel
	WouldSignal  HolderRole = "signals" // call Done, Signal or Broadcast

	// These are functions that could have left locked what no goroutine holds, likeliest first.
	LeftByReturn HolderRole = "returns" // a path returns without unlocking
	LeftByPanic  HolderRole = "panics"  // it unlocks with no defer, so a recovered panic would not
)

// IsHold reports whether the role is to hold a lock.
func (r HolderRole) IsHold() bool { return r == HoldsLock || r == HoldsReadLock }

// WaitLooks puts the records of [WaitsProvider] together again.
type WaitLooks struct {
	open *WaitLook
}

// Add takes the next record, of any provider. It returns a look once that is whole, and
// otherwise nil. A look that has lost a record is never returned, and every index in one is valid.
func (w *WaitLooks) Add(r *Record) *WaitLook {
	if r.Schema.Provider != WaitsProvider {
		return nil
	}
	v, look := fieldValues(r.Values()), w.open
	switch {
	case r.Schema.Name == "Look":
		look = &WaitLook{Time: r.When(), Watched: v.duration("watched"), Goroutines: v.number("goroutines"), Searched: v["searched"] == true,
			Cut: v["cut"] == true, AtRest: v["atRest"] == true, Walk: HeapWalk(v.text("walk")), Parts: v.number("parts")}
	case look == nil || look.Time != r.When():
		return nil
	case r.Schema.Name == "Waiters":
		look.Groups = append(look.Groups, v.waiters(r))
	case r.Schema.Name == "Object":
		look.Objects = append(look.Objects, WaitObject{Kind: ObjectKind(v.text("kind")), Name: v.text("name"), Quiet: v.duration("quiet"),
			Count: v.number("count"), Capacity: v.number("capacity"), Elem: v.text("elem"), Descriptor: v.number("descriptor"), Unsent: v.duration("unsent")})
	case r.Schema.Name == "Checkouts":
		look.Checkouts = append(look.Checkouts, Checkouts{Pool: v.text("pool"), Count: v.number("count"), For: v.duration("for"),
			Request: v.text("request"), Group: v.number("group"), Guess: v["guess"] == true, Stack: stackOrEmpty(r)})
	case r.Schema.Name == "Holder":
		look.Holders = append(look.Holders, Holder{Object: v.number("object"), Group: v.number("group"),
			Role: HolderRole(v.text("role")), Guess: v["guess"] == true, Stack: stackOrEmpty(r)})
	}
	if w.open = look; len(look.Groups)+len(look.Objects)+len(look.Holders)+len(look.Checkouts) < look.Parts {
		return nil
	}
	if w.open = nil; !look.isValid() {
		return nil
	}
	return look
}

func (l *WaitLook) isValid() bool {
	for _, c := range l.Checkouts {
		if c.Group < -1 || c.Group >= len(l.Groups) {
			return false
		}
	}
	for _, g := range l.Groups {
		if g.Queue < 0 || g.Queue > len(l.Objects) {
			return false
		}
		for _, w := range g.On {
			if w.Object < 0 || w.Object >= len(l.Objects) {
				return false
			}
		}
	}
	for _, h := range l.Holders {
		if h.Object < 0 || h.Object >= len(l.Objects) || h.Group < -1 || h.Group >= len(l.Groups) {
			return false
		}
	}
	return true
}

func stackOrEmpty(r *Record) *Stack {
	if r.Stack == nil {
		return new(Stack)
	}
	return r.Stack
}

// fieldValues is what [Record.Values] returns. A field that is missing, or of another type, reads as zero.
type fieldValues map[string]any

func (v fieldValues) text(name string) string {
	s, _ := v[name].(string)
	return s
}

func (v fieldValues) number(name string) int {
	n, _ := v[name].(int64)
	return int(n)
}

func (v fieldValues) duration(name string) time.Duration {
	d, _ := v[name].(time.Duration)
	return d
}

func listOf[T any](value any) (list []T) {
	values, _ := value.([]any)
	for _, v := range values {
		if item, ok := v.(T); ok {
			list = append(list, item)
		}
	}
	return list
}

func (v fieldValues) waiters(r *Record) Waiters {
	g := Waiters{Count: v.number("count"), IDs: listOf[uint64](v["ids"]), Activities: listOf[uint64](v["activities"]),
		For: v.duration("for"), Quiet: v.duration("quiet"), Stack: stackOrEmpty(r), Labels: r.Labels,
		Kind: WaitKind(v.text("kind")), Unwakeable: v["unwakeable"] == true, Rest: v["rest"] == true,
		Jobs: v.number("jobs"), Job: v.text("job"), JobAge: v.duration("jobAge"),
		Once: v["once"] == true, Helped: v["helped"] == true, Abandoned: v["abandoned"] == true, Queue: v.number("queue")}
	var creator fieldValues
	creator, _ = v["creator"].(map[string]any)
	g.Creator = Frame{Func: creator.text("Func"), File: creator.text("File"), Line: creator.number("Line")}
	for _, w := range listOf[map[string]any](v["on"]) {
		g.On = append(g.On, Wait{fieldValues(w).number("object"), WaitKind(fieldValues(w).text("kind"))})
	}
	return g
}
