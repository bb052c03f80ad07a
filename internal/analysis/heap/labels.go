package heap

import (
	"regexp"
	"strings"
	"sync"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
)

// qualified matches a name that begins with an import path of several elements.
var qualified = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[\w.~%-]+(/[\w.~%-]+)+`) })

// shorten writes the names in a type or a function as people do.
func shorten(name string) string {
	if strings.Contains(name, "/") {
		name = qualified().ReplaceAllStringFunc(name, frames.Short)
	}
	return strings.ReplaceAll(strings.ReplaceAll(name, "]uint8", "]byte"), "interface {}", "any")
}

// label names a root, or gives a step's field and type.
func (n *node) label() string {
	if n.Kind == heapwalk.Stack {
		return "the stack of " + shorten(n.Name)
	}
	return strings.TrimSpace(n.Field + " " + n.typeName())
}

func (n *node) typeName() string {
	switch {
	case n.Rest:
		return "(other paths)"
	case n.Name == "" && len(n.Children) == 0:
		return "(data)"
	case n.Name == "":
		return "(unknown type)"
	case n.Guessed:
		return "~" + shorten(n.Name)
	}
	return shorten(n.Name)
}

// isSyncMap reports whether n is one of the nodes that a sync.Map is made of.
func (n *node) isSyncMap() bool { return n.Package == "internal/sync" }

// foldPath labels the steps after a root. It keeps the user's types, their fields and the last
// two steps, and makes one step of each longer run of others.
func foldPath(path []*node) (labels []string, guessed bool) {
	type step struct {
		label         string
		kept, guessed bool
	}
	var steps []step
	for i, n := range path[1:] {
		parent, isLast := path[i], i+2 == len(path)
		s := step{n.label(), n.Owner == heapwalk.User || parent.Owner == heapwalk.User && parent.Kind == "", n.Guessed}
		switch {
		case n.isSyncMap() && parent.isSyncMap():
			continue
		case n.isSyncMap():
			s = step{label: strings.TrimSpace(strings.TrimSuffix(n.Field, ".m.root") + " sync.Map"), kept: true}
		case !isLast && parent.Collection && !strings.Contains(n.Field, ".") && n.Name != "" && strings.HasSuffix(parent.Name, n.Name):
			continue // the collection's type has already said it
		case n.Linked:
			s.label += " (linked)"
		}
		steps = append(steps, s)
	}
	labels = []string{}
	for i := 0; i < len(steps); i++ {
		run := 0
		for i > 0 && i+run < len(steps)-2 && !steps[i+run].kept {
			run++
		}
		if run >= 2 {
			labels = append(labels, "("+words.Count(run, "step")+")")
			i += run
		}
		labels, guessed = append(labels, steps[i].label), guessed || steps[i].guessed
	}
	return labels, guessed
}
