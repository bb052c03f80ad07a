package heap

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
	"github.com/diagpipe/diagpipe/internal/words"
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
	label := strings.TrimSpace(n.Field + " " + n.typeName())
	if n.Kind == heapwalk.Stack {
		label = "the stack of " + label
	}
	return markOurs(n.ours && n.Kind != "", label)
}

// Route writes the root and the path, with what there is at its end.
func (h *Holder) Route() string {
	if h.RootKind == SiteRoot && h.AllocatedAt != nil {
		return markOurs(h.Diagpipe, h.AllocatedAt.String()) + " (about " + words.Count(h.Objects, "object") + ")"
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

func markOurs(ours bool, root string) string {
	if ours {
		return root + " (diagpipe's own)"
	}
	return root
}

func (n *node) typeName() string {
	switch {
	case n.Rest:
		return "(other paths)"
	case n.Name == "" && len(n.Children) == 0:
		return "(data)"
	case n.Name == "":
		return "(unknown type)"
	}
	return markGuess(n.Guessed, shorten(n.Name))
}

func markGuess(guessed bool, name string) string {
	if guessed {
		return "~" + name
	}
	return name
}

// partOf returns the type of package sync that n's objects are the insides of, or "".
func (n *node) partOf() string {
	switch {
	case n.Package == "internal/sync":
		return "sync.Map"
	case n.Package == "sync" && (strings.Contains(n.Name, "sync.pool") || strings.HasSuffix(n.Name, "sync.eface")):
		return "sync.Pool"
	}
	return ""
}

// foldPath labels the steps after a root. It keeps the user's types, their fields and the last
// two steps, and makes one step of each longer run of others. A step that stands for a guess is marked as one.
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
		case n.partOf() != "" && n.partOf() == parent.partOf():
			continue
		case n.partOf() != "":
			s.label, s.kept = strings.TrimSpace(strings.TrimSuffix(n.Field, ".m.root")+" "+markGuess(n.Guessed, n.partOf())), true
		case !isLast && !n.Guessed && parent.Collection && !strings.Contains(n.Field, ".") && n.Name != "" && strings.HasSuffix(parent.Name, n.Name):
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
			hasGuess := slices.ContainsFunc(steps[i:i+run], func(s step) bool { return s.guessed })
			labels, guessed = append(labels, markGuess(hasGuess, "("+words.Count(run, "step")+")")), guessed || hasGuess
			i += run
		}
		labels, guessed = append(labels, steps[i].label), guessed || steps[i].guessed
	}
	return labels, guessed
}
