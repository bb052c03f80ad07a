package render

import (
	"net/url"
	"strings"
)

// Target says how the reader of a diagnosis can ask more. With neither field, findings have no command.
type Target struct {
	// URL is that of the server, or of the recording on it.
	URL string
	// Server is set with URL if the process still runs, and is the URL of its server.
	Server string
	// Token says that requests need one.
	Token bool
	// File is the name of the recording's file or folder.
	File string
}

// IsLive reports whether the diagnosis is of the server itself, and not of a recording that it keeps.
func (t Target) IsLive() bool { return t.Server != "" && t.URL == t.Server }

// question is a way to dig deeper.
type question int

const (
	askNothing question = iota
	askRequests
	askGoroutines
	askDescriptors
	askCPU
	askAllocations
	askHeap
)

// questions says how each is asked of a running server, of a recording on a server, and of a file.
var questions = [...]struct{ live, recorded, command string }{
	askRequests:    {"/explain", "/explain", "explain FILE"},
	askGoroutines:  {"/goroutines", "/goroutines", "goroutines FILE"},
	askDescriptors: {"/descriptors", "/descriptors", "descriptors FILE"},
	askCPU:         {"/sample?format=top", "/trace?mode=cpu&format=top", "report FILE --mode cpu"},
	askAllocations: {"/sample?mode=alloc&format=top", "/trace?mode=alloc&format=top", "report FILE --mode alloc"},
	askHeap:        {"/heap?seconds=10", "/trace?mode=live&format=top", "report FILE --mode live"},
}

// dig gives a finding the command that asks a question, about one route unless that is "".
func (t Target) dig(finding *Finding, q question, route string) {
	if q == askNothing {
		return
	}
	ask := questions[q]
	base, link := t.URL, ask.recorded
	// Only the process itself can say what keeps memory alive.
	if t.IsLive() || t.Server != "" && q == askHeap {
		base, link = t.Server, ask.live
	}
	if route != "" {
		link, finding.Evidence["route"] = link+"?route="+url.QueryEscape(route), route
	}
	finding.Evidence["link"] = link
	switch {
	case t.File != "":
		finding.Command = "diagpipe " + strings.Replace(ask.command, "FILE", shellWord(t.File), 1)
		if route != "" {
			finding.Command += " --route " + shellWord(route)
		}
	case base != "":
		finding.Command = t.curl(base + link)
	}
}

func (t Target) curl(url string) string {
	if t.Token {
		return `curl -H "Authorization: Bearer $DIAG_TOKEN" ` + shellWord(url)
	}
	return "curl " + shellWord(url)
}

// shellWord quotes text for a POSIX shell, unless it needs none.
func shellWord(text string) string {
	if strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789./:_-") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
