package event

// MemoryProvider writes a [Resident] from time to time.
const MemoryProvider = "go.memory"

// Resident is the bytes of resident memory that are neither Go's nor diagpipe's. The tags name the record's fields.
type Resident struct {
	CHeap        int64 `diag:"cHeap"`
	MappedFiles  int64 `diag:"mappedFiles"` // the program's code too
	Anonymous    int64 `diag:"anonymous"`
	ThreadStacks int64 `diag:"threadStacks"`
	Shared       int64 `diag:"shared"`
	// SharedUnnamed is the part of Shared that is in no file of a file system, and so is not merely being read.
	SharedUnnamed int64 `diag:"sharedUnnamed"`

	// FileMappings counts the mappings of files, and MostMapped is the path that has the most.
	FileMappings int64  `diag:"fileMappings"`
	MostMapped   string `diag:"mostMapped"`
	// Estimated says that pages could not be counted. Anonymous then includes C's heap and
	// the stacks, and is too small by the pages that Go has and never touched.
	Estimated bool `diag:"estimated"`
}

// HoldersProvider walks the heap a few times. For each walk it writes a [HolderWalk], and then
// with the same start a [GrownHolder] for the holders that have grown the most since the walk before.
const HoldersProvider = "go.holders"

// HolderWalk is one whole walk of the heap.
type HolderWalk struct {
	Bytes int64 `diag:"bytes"` // that the host keeps alive
}

// GrownHolder is something that keeps more of the heap alive than it did.
type GrownHolder struct {
	ID     int64 `diag:"id"` // the same in each walk
	Bytes  int64 `diag:"bytes"`
	Growth int64 `diag:"growth"`
	// Path leads from the root to what has grown, by types and fields.
	Path string `diag:"path"`
	// Goroutines counts those whose stacks are the root.
	Goroutines int64 `diag:"goroutines"`
	// These are the line that allocated most of it, if any of it was sampled.
	Func string `diag:"func"`
	File string `diag:"file"`
	Line int64  `diag:"line"`
}
