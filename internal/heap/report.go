package heap

import (
	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
	"github.com/diagpipe/diagpipe/internal/words"
)

// The methods by which holders are found.
const (
	MethodWalk    = "walk"
	MethodProfile = "profile" // allocation sites stand in for holders
	MethodNone    = "none"
)

// Report is the answer, without its sentences. Its JSON keys are promised.
type Report struct {
	Method string `json:"method"`
	Reason string `json:"reason,omitempty"` // why the heap was not walked
	// Partial says that the walk ended early, so that sizes are lower bounds.
	Partial bool   `json:"partial,omitempty"`
	Memory  Memory `json:"memory"`

	// FoundBytes is how much of the live heap the holders account for. It has no stacks.
	FoundBytes   int64 `json:"foundBytes"`
	FoundObjects int64 `json:"foundObjects"`
	LiveBytes    int64 `json:"liveBytes"`

	// Seconds is the time between the two walks, and MemoryGrowth the change in it.
	Seconds      float64 `json:"seconds,omitempty"`
	MemoryGrowth *Memory `json:"memoryGrowth,omitempty"`

	Holders []Holder `json:"-"`
	Tree    []Branch `json:"tree"`
	Limits  Limits   `json:"-"`

	roots, ourRoots []*node // of the host's memory, and of diagpipe's
}

// Holder is one thing that keeps memory alive.
type Holder struct {
	Bytes int64 `json:"bytes"`
	// Objects counts those at the end of the path, and TotalObjects all.
	Objects      int64 `json:"objects"`
	TotalObjects int64 `json:"totalObjects"`

	Root     string            `json:"root"`
	RootKind heapwalk.RootKind `json:"rootKind"`
	Path     []string          `json:"path"`
	// Guessed says that a step of the path, marked with ~, has a type that was chosen by its objects' shape.
	Guessed     bool         `json:"guessed,omitempty"`
	AllocatedAt *words.Frame `json:"allocatedAt,omitempty"`

	// Diagpipe says that the memory is diagpipe's own. Such holders come after the host's.
	Diagpipe bool `json:"diagpipe,omitempty"`

	GrowthBytes    int64   `json:"growthBytes,omitempty"`
	BytesPerSecond float64 `json:"bytesPerSecond,omitempty"`

	// Goroutines counts those with the root's function on their stack. StackBytes, which
	// is part of Bytes, is the size of its frames.
	Goroutines int64 `json:"goroutines,omitempty"`
	StackBytes int64 `json:"stackBytes,omitempty"`
	// StringBytes is set where strings use only this little of the buffers that they keep alive.
	StringBytes int64    `json:"stringBytes,omitempty"`
	AlsoHeldBy  []string `json:"alsoHeldBy,omitempty"`
}

// Branch is a root or a step of a path, with the larger of the steps below it.
type Branch struct {
	Name        string   `json:"name"`
	Bytes       int64    `json:"bytes"`   // with all that is below it
	Objects     int64    `json:"objects"` // its own
	GrowthBytes int64    `json:"growthBytes,omitempty"`
	User        bool     `json:"user,omitempty"`
	Guessed     bool     `json:"guessed,omitempty"`
	Diagpipe    bool     `json:"diagpipe,omitempty"` // such roots come after the host's
	Children    []Branch `json:"children,omitempty"`
}
