package render

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/words"
)

// objectsOf names what some waiters wait for, or is "".
func objectsOf(look *event.WaitLook, w *event.Waiters) string {
	var names []string
	for _, wait := range w.On {
		if name := objectName(&look.Objects[wait.Object]); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return words.List(names, 3)
}

var nounsByObject = map[event.ObjectKind]string{
	event.ObjectMutex: "a mutex", event.ObjectRWMutex: "an RWMutex", event.ObjectOnce: "a Once", event.ObjectChannel: "a channel",
	event.ObjectTimer: "a timer", event.ObjectWaitGroup: "a WaitGroup", event.ObjectCond: "a Cond", event.ObjectPipe: "a pipe",
	event.ObjectSocket: "a socket", event.ObjectFile: "a file",
}

// objectName names an object as its author would.
func objectName(o *event.WaitObject) string {
	name := cmp.Or(words.Clip(o.Name), nounsByObject[o.Kind], "something")
	switch {
	case o.Descriptor == 1 && o.Kind != event.ObjectSocket:
		return "standard output"
	case o.Descriptor == 2 && o.Kind != event.ObjectSocket:
		return "standard error"
	case o.Kind == event.ObjectChannel:
		name += when(o.Name == "" && o.Elem != "", " of "+o.Elem)
		return name + when(o.Capacity > 0 && o.Count == o.Capacity, fmt.Sprintf(" (full at %d of %d)", o.Count, o.Capacity))
	case o.Kind == event.ObjectWaitGroup && o.Count > 0:
		return fmt.Sprintf("%s (%d not done)", name, o.Count)
	}
	return name
}

// waitsFor names what a group of the census waits for, as far as the look says.
func waitsFor(m *model.Model, g *model.Group) string {
	var names []string
	for i := 0; m.Waits.Look != nil && i < len(m.Waits.Look.Groups); i++ {
		w := &m.Waits.Look.Groups[i]
		if m.Waits.GroupOf(w) != g {
			continue
		}
		if name := objectsOf(m.Waits.Look, w); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return words.List(names, 2)
}
