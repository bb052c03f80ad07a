// Package fleet makes one answer of the answers of several hosts. What they have in common
// is said once, and a host that differs from the rest is named.
package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
)

// Host is one of the processes that were asked.
type Host struct {
	// Name is how the user named it, and is unique among the hosts.
	Name    string        `json:"name"`
	Process event.Process `json:"process,omitzero"`
	// Error says why it gave no answer.
	Error string `json:"error,omitempty"`
}

// mostNames is how many hosts a sentence names.
const mostNames = 4

// shared collects texts, each with the hosts that gave it, in the order of their first coming.
type shared struct {
	texts []string
	hosts map[string][]string
}

func (s *shared) add(text, host string) {
	if s.hosts == nil {
		s.hosts = map[string][]string{}
	}
	if s.hosts[text] == nil {
		s.texts = append(s.texts, text)
	}
	if !slices.Contains(s.hosts[text], host) {
		s.hosts[text] = append(s.hosts[text], host)
	}
}

// sentences gives each text once, and says where unless it is everywhere.
func (s *shared) sentences(all []string) (list []string) {
	for _, text := range s.texts {
		if hosts := s.hosts[text]; len(hosts) < len(all) {
			text = words.Where(hosts, all) + ": " + text
		}
		list = append(list, text)
	}
	return list
}

// answering returns the names of the hosts that answered.
func answering(hosts []Host) (names []string) {
	for _, h := range hosts {
		if h.Error == "" {
			names = append(names, h.Name)
		}
	}
	return names
}

// buildNotes tells of each program that the hosts run in more than one build.
func buildNotes(hosts []Host) (notes []string) {
	var programs shared
	builds := map[string]string{}
	for _, h := range hosts {
		if p := h.Process; h.Error == "" {
			programs.add(p.Name, h.Name)
			builds[h.Name] = strings.TrimSpace(cmp.Or(p.Revision, p.Version) + " " + p.GoVersion)
		}
	}
	for _, program := range programs.texts {
		var found shared
		for _, name := range programs.hosts[program] {
			found.add(builds[name], name)
		}
		var parts []string
		for _, build := range found.texts {
			parts = append(parts, build+" on "+words.List(found.hosts[build], mostNames))
		}
		if len(parts) > 1 {
			notes = append(notes, fmt.Sprintf("The builds of %s differ: %s.", program, strings.Join(parts, "; ")))
		}
	}
	return notes
}

// page is text for a terminal.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	p.WriteString(words.Printable(fmt.Sprintf(format, args...)) + "\n")
}

func (p *page) failures(hosts []Host) {
	for _, h := range hosts {
		if h.Error != "" {
			p.line("No answer from %s: %s", h.Name, h.Error)
		}
	}
}
