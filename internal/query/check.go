package query

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// Check says why the condition could match no event of these providers: an
// unknown event or field, with the nearest known name, or a value of the wrong sort.
func (c *Condition) Check(providers []pipe.ProviderInfo) error {
	events := []pipe.EventInfo{{Schema: event.LostSchema}, {Schema: event.EndSchema}}
	for _, p := range providers {
		events = append(events, p.Events...)
	}
	var names []string
	var problem error
	for _, e := range events {
		name := e.Schema.Provider + "/" + e.Schema.Name
		if !c.Applies(e.Schema) {
			if e.Schema.IsEvent() {
				names = append(names, name)
			}
			continue
		}
		_, err := c.bind(e.Schema)
		switch {
		case err == nil:
			return nil
		case !errors.Is(err, errNoField):
			problem = fmt.Errorf("cannot test field %q of %s: %w", c.field, name, err)
		case problem == nil:
			known := fieldPaths(nil, "", e.Schema.Fields)
			problem = fmt.Errorf("%s has no field %q: %s", name, c.field, advise(c.field, append(known, recordKeys...)))
		}
	}
	if problem == nil {
		if strings.Contains(c.event, "*") || c.Role() != "" {
			return nil // its provider may be declared later
		}
		problem = fmt.Errorf("there is no event %q: %s", c.event, advise(c.event, names))
	}
	return fault.Invalid.Errorf("condition %q: %w", c, problem)
}

func fieldPaths(paths []string, prefix string, fields []event.Field) []string {
	for _, f := range fields {
		t := &f.Type
		for t.Kind == event.KindSlice {
			t = t.Elem
		}
		if t.Kind == event.KindStruct {
			paths = fieldPaths(paths, prefix+f.Name+".", t.Fields)
		} else {
			paths = append(paths, prefix+f.Name)
		}
	}
	return paths
}

func advise(word string, known []string) string {
	if near := parse.Nearest(word, known); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	const most = 40
	slices.Sort(known)
	switch known = slices.Compact(known); {
	case len(known) == 0:
		return "these providers declare none"
	case len(known) > most:
		known = append(known[:most], "…")
	}
	return "use one of " + strings.Join(known, ", ")
}
